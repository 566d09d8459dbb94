"""The XPRESS challenge: a segmentation of axons, scored against traced skeletons."""

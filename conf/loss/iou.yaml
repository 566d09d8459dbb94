# Soft Jaccard.
_target_: workbench.training.losses.iou

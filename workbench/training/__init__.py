"""Models, losses, grids and the Lightning arm: the only importer of torch."""

# Patches against overlapping windows, and against images resized to 1024.
reader: tiling
arms:
  tiled: grid=tiled
  tiled, overlap 0.25: grid=tiled grid.overlap=0.25
  resized to 1024: grid=resized grid.size=1024 train.epoch_steps=tiled

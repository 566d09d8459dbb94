reader: tiling
arms:
  - grid=tiled
  - grid=tiled grid.overlap=0.25
  - grid=resized grid.size=1024 train.epoch_steps=tiled

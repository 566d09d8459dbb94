reader: tiling
arms:
  - grid=tiled
  - grid=resized
  - grid=resized train.epoch_steps=tiled  # the tiled arm's steps, cap and patience

reader: tiling
arms:
  tiled: grid=tiled
  resized, same cap: grid=resized
  resized, matched steps: grid=resized train.epoch_steps=tiled  # its cap and patience too

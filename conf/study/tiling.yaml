# Patches against resized images, for the same epochs and for the same steps.
reader: tiling
arms:
  tiled: grid=tiled
  resized, same cap: grid=resized
  resized, matched steps: grid=resized train.epoch_steps=tiled  # its cap and patience too

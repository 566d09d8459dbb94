# Sized for a CPU. Both grids see the same number of pixels a step.
name: chase
layout: chase
structures: {1: vessel}
recipe:
  filters: 8
  blocks: 3
  tiled: {size: 64, batch_size: 16}
  resized: {size: 256, batch_size: 1}
  lr: 0.005
  schedule: cosine
  max_epochs: 8

name: synthetic
layout: synthetic
structures: {1: vessel}
size: 192
train_cases: 24
val_cases: 24
test_cases: 48
recipe:
  filters: 8
  blocks: 3
  tiled: {size: 64, batch_size: 8}
  resized: {size: 96, batch_size: 4}
  lr: 0.005
  schedule: cosine
  max_epochs: 12

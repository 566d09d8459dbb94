# Generated retinas, with a small fixed recipe. It needs no files.
defaults:
  - override /recipe@_global_.recipe: epochs

name: synthetic
layout: synthetic
structures: {1: vessel}
size: 192  # The side of the generated images, in pixels.
train_cases: 24
val_cases: 24
test_cases: 48
recipe:
  filters: 8
  blocks: 2
  tiled: {size: 64, batch_size: 4}
  resized: {size: 96, batch_size: 2}
  lr: 0.01
  schedule: cosine
  max_epochs: 15

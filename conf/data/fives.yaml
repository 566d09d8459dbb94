# The FIVES archive, unpacked in data.root, with the fixed recipe of its study.
defaults:
  - override /recipe@_global_.recipe: epochs

name: fives
layout: fives
structures: {1: vessel}
train_cases: 148
val_cases: 40
balance: disease
recipe:
  tiled: {size: 512, batch_size: 4}
  resized: {size: 512, batch_size: 4}
  normalise: scale

# @package data.recipe
# Fixed: a plain U-Net, in passes over abutting tiles, until validation stops improving.
defaults:
  - override /optimiser@_global_.optimiser: adam
  - override /augment@_global_.augment: flips

budget: null
filters: 16
blocks: 4
down: pool
up_convs: 2
tiled: {size: 128, batch_size: 8}
resized: {size: 256, batch_size: 2}
spacing: null
window: null
overlap: 0
lr: 0.001
schedule: constant
warmup: 0.0
max_epochs: 40
max_steps: null
validate_every: null
patience: 8
sampling: tiles
foreground: 0.0
normalise: standardise
ct_levels: null
flips: true
turns: false
jitter: 0.0
batch_dice: false
head_bias: zero

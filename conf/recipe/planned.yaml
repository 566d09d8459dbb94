# @package data.recipe
# Each setting that is auto is planned from a run's training cases, for the budget.
defaults:
  - override /model@_global_.model: linknet

budget: ${budget}
filters: auto
blocks: auto
down: stride
up_convs: 1
tiled: {size: auto, batch_size: auto}
resized: {size: auto, batch_size: auto}
spacing: auto
window: auto
overlap: 0.2
lr: auto
schedule: cosine
warmup: 0.03
max_epochs: null
max_steps: auto
validate_every: auto
patience: null
sampling: random
foreground: 0.33
normalise: auto
ct_levels: auto
flips: auto
turns: auto
jitter: auto
batch_dice: true
head_bias: prior

budget: ${data.recipe.budget}
batch_size: ${data.recipe.${grid.kind}.batch_size}
lr: ${data.recipe.lr}
schedule: ${data.recipe.schedule}
warmup: ${data.recipe.warmup}
max_epochs: ${unless:${.max_steps},${data.recipe.max_epochs}}
max_steps: ${data.recipe.max_steps}
epoch_steps: null      # default: one pass over the tiles; `tiled`: as long as the tiled arm's
validate_every: ${data.recipe.validate_every}  # steps; null is once an epoch
patience: ${data.recipe.patience}
sampling: ${data.recipe.sampling}
foreground: ${data.recipe.foreground}
normalise: ${data.recipe.normalise}
ct_levels: ${data.recipe.ct_levels}
flips: ${data.recipe.flips}
jitter: ${data.recipe.jitter}
batch_dice: ${data.recipe.batch_dice}
head_bias: ${data.recipe.head_bias}
ema: 0.0
precision: auto
compile: false
cuda_graph: true

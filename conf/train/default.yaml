batch_size: ${data.recipe.${grid.kind}.batch_size}
lr: ${data.recipe.lr}
schedule: ${data.recipe.schedule}
max_epochs: ${unless:${.max_steps},${data.recipe.max_epochs}}
max_steps: null
epoch_steps: null      # default: one pass over the tiles; `tiled`: as long as the tiled arm's
validate_every: null   # steps; default: once an epoch
patience: ${data.recipe.patience}
normalise: ${data.recipe.normalise}
flips: true
jitter: ${data.recipe.jitter}
precision: auto
compile: false

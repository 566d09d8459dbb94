budget: ${data.recipe.budget}  # What auto is planned for. It follows the sweep's budget.
batch_size: ${data.recipe.${grid.kind}.batch_size}  # Patches in a step.
lr: ${data.recipe.lr}  # The learning rate, at its highest.
schedule: ${data.recipe.schedule}  # constant, or a fall to 0 by cosine or poly (power 0.9).
warmup: ${data.recipe.warmup}  # The share of the steps over which the rate rises from 0.
max_epochs: ${unless:${.max_steps},${data.recipe.max_epochs}}  # Stop after this many epochs.
max_steps: ${data.recipe.max_steps}  # Stop after this many steps.
epoch_steps: null  # Steps in an epoch. null: enough to cover the cases once. tiled: as with grid=tiled.
validate_every: ${data.recipe.validate_every}  # Steps between validations. null: once an epoch.
patience: ${data.recipe.patience}  # Stop after this many validations without a better Dice. null: never.
sampling: ${data.recipe.sampling}  # random patches, or abutting tiles in shuffled passes.
foreground: ${data.recipe.foreground}  # The share of random patches that are placed on a structure.
normalise: ${data.recipe.normalise}  # How intensities are scaled: standardise, scale or ct.
ct_levels: ${data.recipe.ct_levels}  # For ct: each channel's [lowest, highest, mean, SD], or null if not CT.
flips: ${data.recipe.flips}  # true, false or axes such as [x,z]. Each is flipped half of the time.
jitter: ${data.recipe.jitter}  # The largest random change of contrast and brightness.
batch_dice: ${data.recipe.batch_dice}  # Overlap losses sum over the whole batch, not patch by patch.
head_bias: ${data.recipe.head_bias}  # prior starts at the classes' frequencies, and zero at even odds.
ema: 0.0  # Validate and keep a moving average of the weights, with this decay, such as 0.99. 0: none.
precision: auto  # float32 or bf16. auto: bf16 where the hardware has it, on a CPU from 16 filters up.
compile: false  # Use torch.compile.
cuda_graph: true  # On a GPU, replay steps as a CUDA graph, unless the arm has code of your own.

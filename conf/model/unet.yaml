# A U-Net with batch norm and concatenated skip connections.
_target_: workbench.training.models.UNet
filters: ${data.recipe.filters}  # The first level's width. It doubles at each level, in 3-D up to 320.
blocks: ${data.recipe.blocks}  # How many times the resolution is halved.
down: ${data.recipe.down}  # How it is halved: stride (a strided convolution) or pool (max-pooling).
up_convs: ${data.recipe.up_convs}  # Convolutions in each decoder block. Encoder blocks have two.
deep_supervision: false  # Also train an output at each coarser level, at half the weight of the one above.

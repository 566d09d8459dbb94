_target_: workbench.training.models.UNet
filters: ${data.recipe.filters}
blocks: ${data.recipe.blocks}
down: ${data.recipe.down}
up_convs: ${data.recipe.up_convs}
deep_supervision: false

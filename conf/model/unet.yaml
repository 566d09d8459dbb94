_target_: workbench.training.models.UNet
filters: ${data.recipe.filters}
blocks: ${data.recipe.blocks}

_target_: workbench.training.losses.boundary
surface_share: 0.1
region: cce_dice

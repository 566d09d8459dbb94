_target_: workbench.training.losses.cce_dice
cce_weight: 0.5

_target_: workbench.training.losses.generalized_dice

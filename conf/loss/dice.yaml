_target_: workbench.training.losses.dice

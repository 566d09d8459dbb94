_target_: workbench.training.losses.cce

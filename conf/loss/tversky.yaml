_target_: workbench.training.losses.tversky
alpha: 0.7

_target_: workbench.training.losses.focal_tversky
alpha: 0.7
gamma: 1.33

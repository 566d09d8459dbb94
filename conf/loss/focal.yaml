_target_: workbench.training.losses.focal
gamma: 2.0

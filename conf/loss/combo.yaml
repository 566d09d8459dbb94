_target_: workbench.training.losses.combo
cce_weight: 0.5
positive_weight: 0.5

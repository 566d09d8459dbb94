_target_: workbench.training.losses.cldice
skeleton_share: 0.5
iterations: 3
region: cce_dice

# A region loss plus soft clDice, for tubular structures.
_target_: workbench.training.losses.cldice
skeleton_share: 0.5  # The weight of the clDice term.
iterations: 3  # Erosions in the soft skeleton.
region: cce_dice

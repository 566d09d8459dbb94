# Cross-entropy plus soft Dice.
_target_: workbench.training.losses.cce_dice
cce_weight: 0.5  # The weight of the cross-entropy. Dice has the rest.

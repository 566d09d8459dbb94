# Weighted binary cross-entropy plus soft Dice.
_target_: workbench.training.losses.combo
cce_weight: 0.5
positive_weight: 0.5  # The weight of a class's own pixels in the cross-entropy.

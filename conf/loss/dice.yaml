# Soft Dice.
_target_: workbench.training.losses.dice

# Soft Dice that gives small classes more weight.
_target_: workbench.training.losses.generalized_dice

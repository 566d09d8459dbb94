# Soft Dice with unequal weights for missed and false pixels.
_target_: workbench.training.losses.tversky
alpha: 0.7  # The weight of missed pixels. False pixels have the rest.

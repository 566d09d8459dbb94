# The Tversky loss, raised to a power.
_target_: workbench.training.losses.focal_tversky
alpha: 0.7
gamma: 1.33  # The power of the Tversky loss.

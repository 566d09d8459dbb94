# Cross-entropy that gives easy pixels less weight.
_target_: workbench.training.losses.focal
gamma: 2.0  # The focusing power. With 0, the focal loss is cross-entropy.

# Cross-entropy.
_target_: workbench.training.losses.cce

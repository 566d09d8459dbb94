# The Lovász-softmax loss.
_target_: workbench.training.losses.lovasz

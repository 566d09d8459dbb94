# Muon: each kernel's update is made orthogonal, and other parameters follow Adam.
_target_: workbench.training.optimisers.Muon
momentum: 0.9  # The decay of the gradients' running average.
weight_decay: 0.05

# Stochastic gradient descent.
_target_: torch.optim.SGD
momentum: 0.9
nesterov: true  # Use Nesterov momentum.
weight_decay: 3.0e-5

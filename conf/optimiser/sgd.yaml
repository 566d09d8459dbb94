_target_: torch.optim.SGD
momentum: 0.9
nesterov: true
weight_decay: 3.0e-5

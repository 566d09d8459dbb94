_target_: workbench.training.optimisers.Muon
momentum: 0.9
weight_decay: 0.05

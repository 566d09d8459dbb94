_target_: workbench.training.losses.lovasz

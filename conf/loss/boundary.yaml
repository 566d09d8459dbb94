# A region loss plus the boundary loss, which weighs errors by their distance.
_target_: workbench.training.losses.boundary
surface_share: 0.1  # The weight of the boundary term.
region: cce_dice  # The loss that has the rest of the weight.

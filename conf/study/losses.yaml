reader: losses
arms:
  - loss=cce_dice
  - loss=cce
  - loss=dice
  - loss=focal
  - loss=iou
  - loss=tversky
  - loss=focal_tversky
  - loss=combo
  - loss=lovasz
  - loss=generalized_dice
  - loss=boundary
  - loss=boundary loss.surface_share=0.3

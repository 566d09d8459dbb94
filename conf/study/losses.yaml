# Eleven losses, with the boundary loss at two surface shares.
reader: losses
arms:
  cce_dice: loss=cce_dice
  cce: loss=cce
  dice: loss=dice
  focal: loss=focal
  iou: loss=iou
  tversky: loss=tversky
  focal_tversky: loss=focal_tversky
  combo: loss=combo
  lovasz: loss=lovasz
  generalized_dice: loss=generalized_dice
  boundary 0.1: loss=boundary loss.surface_share=0.1
  boundary 0.3: loss=boundary loss.surface_share=0.3

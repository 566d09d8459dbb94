# The boundary loss at surface shares of 0, 0.1 and 0.3.
reader: boundary
arms:
  share 0: loss=cce_dice
  share 0.1: loss=boundary loss.surface_share=0.1
  share 0.3: loss=boundary loss.surface_share=0.3

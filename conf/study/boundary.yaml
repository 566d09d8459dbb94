reader: boundary
arms:
  - loss=cce_dice  # a surface share of 0
  - loss=boundary loss.surface_share=0.1
  - loss=boundary loss.surface_share=0.3

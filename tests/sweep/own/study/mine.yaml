arms:
  - loss=dice
  - loss=focal loss.gamma=1,3
  - loss=dice train.flips=false

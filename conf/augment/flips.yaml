# @package _global_
# Flips, and in the planned recipe quarter turns of 2-D pictures.
augment:
  turns: ${data.recipe.turns}
  rotation: 0.0
  scale: 0.0
  gamma: 0.0
  noise: 0.0
  blur: 0.0
  share: 0.25

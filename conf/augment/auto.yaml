# @package _global_
# One of the others, by how often the budget lets each pixel be seen.
augment: {turns: auto, rotation: auto, scale: auto, gamma: auto, noise: auto, blur: auto, share: 0.25}

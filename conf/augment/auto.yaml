# @package _global_
# Chooses none, flips or standard, by how often training will see each pixel.
augment: {turns: auto, rotation: auto, scale: auto, gamma: auto, noise: auto, blur: auto, share: 0.25}

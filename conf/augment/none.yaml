# @package _global_
# No augmentation.
train: {flips: false, jitter: 0.0}
augment: {turns: false, rotation: 0.0, scale: 0.0, gamma: 0.0, noise: 0.0, blur: 0.0, share: 0.25}

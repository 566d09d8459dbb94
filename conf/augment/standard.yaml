# @package _global_
train: {jitter: 0.1}
augment: {turns: auto, rotation: 20.0, scale: 0.25, gamma: 0.5, noise: 0.1, blur: 1.0, share: 0.25}

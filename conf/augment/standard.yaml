# @package _global_
# Flips and turns, with rotation, zoom and changes of intensity.
train: {jitter: 0.1}
augment:
  turns: auto  # Swap x and y in half of the patches. With flips, that gives all quarter turns.
  rotation: 20.0  # The largest rotation, in degrees. Thick slices rotate only in their plane.
  scale: 0.25  # Zoom in or out, by a factor of up to 1 + this.
  gamma: 0.5  # Raise intensities to a power between 1 / (1 + this) and 1 + this.
  noise: 0.1  # The largest SD of Gaussian noise, after normalising.
  blur: 1.0  # The largest SD of a Gaussian blur, in pixels.
  share: 0.25  # The share of patches that gets each of rotation, scale, gamma, noise and blur.

# Train on whole cases, shrunk to one size, and predict each in one pass.
kind: resized
size: ${data.recipe.resized.size}  # The size that each case is shrunk to, in pixels.
mirror: false

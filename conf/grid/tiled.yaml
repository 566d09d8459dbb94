kind: tiled
size: ${data.recipe.tiled.size}
spacing: ${data.recipe.spacing}
window: ${data.recipe.window}
overlap: ${data.recipe.overlap}
blend: gaussian
mirror: false

kind: tiled
size: ${data.recipe.tiled.size}
overlap: 0
blend: gaussian

kind: resized
size: ${data.recipe.resized.size}
mirror: false

# Train on patches, and predict by sliding window.
kind: tiled
size: ${data.recipe.tiled.size}  # The patch, in pixels: one number, or one for each axis, such as [64,64,16].
spacing: ${data.recipe.spacing}  # The spacing to resample to, in mm or else in the files' pixels. null: as it is.
window: ${data.recipe.window}  # The largest window in prediction. null: the patch.
overlap: ${data.recipe.overlap}  # How far windows overlap, in pixels or as a share below 1.
blend: gaussian  # How windows are joined: gaussian favours their centres, and mean does not.
mirror: false  # Average the predictions of mirrored copies, along the axes that training flips.

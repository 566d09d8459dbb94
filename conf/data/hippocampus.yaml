# The Decathlon's Task04_Hippocampus, in data.root. Its subjects are model-inferred.
name: hippocampus
layout: hippocampus
test_cases: null

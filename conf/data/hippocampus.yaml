# data.root is the Decathlon's Task04_Hippocampus. Its subjects are model-inferred: see docs/data.md.
name: hippocampus
layout: hippocampus
test_cases: null  # how many cases to set aside for a test split

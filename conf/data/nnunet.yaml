# data.root holds dataset.json, imagesTr and labelsTr, and perhaps imagesTs and labelsTs.
layout: nnunet
test_cases: null  # without labelsTs: how many cases to set aside for a test split

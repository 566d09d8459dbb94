# data.root holds train, test and perhaps val, each with images/ and masks/.
layout: folder
test_cases: null  # without a test split: how many cases to set aside for one

# data.manifest has the columns case, image, mask and split. Further columns are attributes.
layout: csv
test_cases: null  # without a test split: how many cases to set aside for one

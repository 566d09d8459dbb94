# Any files, listed in data.manifest with the columns case, image, mask and split.
layout: csv
within: null
test_cases: null

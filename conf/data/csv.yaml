# data.manifest has the columns case, image, mask and split. Further columns are attributes.
layout: csv
within: null      # false leaves the fields of view unread
test_cases: null  # without a test split: how many cases to set aside for one

# data.root holds train, test and perhaps val, each with images/ and masks/.
layout: folder
masks: null       # the name of the folders that hold the references, if it is not a usual one
within: null      # false leaves the fields of view unread
test_cases: null  # without a test split: how many cases to set aside for one

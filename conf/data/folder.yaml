# Folders of images and masks under data.root.
layout: folder
masks: null       # The name of the folders that hold the references, if it is not a usual one.
within: null      # false ignores the fields of view, and uses whole images.
test_cases: null  # How many cases to test on. Without a test split, they are set aside from train.

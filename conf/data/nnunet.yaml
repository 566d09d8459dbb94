# A data set in nnU-Net's or the Decathlon's layout, in data.root.
layout: nnunet
test_cases: null

_target_: mine.Dropping
width: 6

_target_: mine.smoothed

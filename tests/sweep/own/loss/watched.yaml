_target_: mine.Watched
fault: null

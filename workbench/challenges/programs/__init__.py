"""Programs as entries: unpacking one, running it in isolation, and making one of an arm."""

def command() -> None:
    """Train arms over seeds and print their paired table."""
    from workbench.sweep.entry import main

    main([])

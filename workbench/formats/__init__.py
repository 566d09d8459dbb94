"""Files to arrays and frames: pictures, volumes and tables."""

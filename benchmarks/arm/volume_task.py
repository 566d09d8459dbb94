"""What each side of volumes.py is given: one network, one patch, one volume to predict."""

WIDTHS = 16, 32, 64, 128
PATCH, BATCH, CLASSES = (32, 48, 32), 2, 3
VOLUME, OVERLAP = (80, 120, 80), 0.25  # 27 windows
WANTED_DICE = 0.87

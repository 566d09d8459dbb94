"""Marks each image's darkest pixels. `how` makes it misbehave."""

import csv
import os
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from levels import DARKEST
from PIL import Image

cases, out, work, seed, share, how = sys.argv[1:]
print("arguments:", sys.argv[4:])
shutil.copy(cases, work)
random.seed(0 if how == "unseeded" else seed)
share = DARKEST + float(share) + 20 * random.random()
Path(out, "history.csv").write_text("epoch,train_loss,note\n1,0.7,a\n2,0.4,b\n")
if how == "silent":
    sys.exit()
if how == "crash":
    raise ValueError("no such layer")
if how == "hang" and not Path(work, "begun").exists():
    children = [subprocess.Popen(["sleep", "600"], start_new_session=own) for own in (False, True)]
    Path(work, "draft").write_text(" ".join(map(str, [os.getpid(), *(c.pid for c in children)])))
    Path(work, "draft").rename(Path(work, "begun"))
    time.sleep(600)
for row in csv.DictReader(Path(cases).read_text().splitlines()):
    if row["split"] != "train":
        grey = np.asarray(Image.open(row["image"]).convert("L"))
        Image.fromarray(grey < np.percentile(grey, share)).save(f"{out}/{row['case']}.png")

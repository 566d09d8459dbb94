"""A user's own model and losses. Tests copy this folder, and name the copy with --config-dir."""

import json
import os
import time
from contextlib import suppress
from pathlib import Path

import torch
from torch import nn

HERE = Path(__file__).parent
SMOOTHING = 0.0
DEADLINE = time.time() + 120


class Dropping(nn.Sequential):
    """Dropout draws on torch's generator, which a resumed run must find as it left it."""

    def __init__(self, in_channels, out_channels, width):
        first = nn.Conv2d(in_channels, width, 3, padding=1)
        super().__init__(first, nn.ReLU(), nn.Dropout(0.2), nn.Conv2d(width, out_channels, 1))


def smoothed(logits, labels):
    print("a user's own chatter")
    return nn.functional.cross_entropy(logits, labels, label_smoothing=SMOOTHING)


def is_alone():
    lines = (HERE / "steps.log").read_text().split("\n")[:-1]
    return len({json.loads(line)["pid"] for line in lines}) < 2


class Watched(nn.Module):
    """Logs each step. At the twelfth it obeys files beside it, which leave the arm's id alone.

    `pause`: wait until it goes. `meet`: wait for a second run. `signal-*.N`: take signal N.
    """

    def __init__(self, fault=None):
        super().__init__()
        self.fault, self.calls = fault, 0

    def forward(self, logits, labels):
        self.calls += 1
        loss = nn.functional.cross_entropy(logits, labels, torch.tensor([1.0, 6.0]))
        if self.fault == "collapse":
            loss = (logits[:, 1] - logits[:, 0]).mean()
        if len(logits) > 2:  # not the trial batch
            self.log()
        if self.calls == 12:
            self.obey()
            if self.fault == "raise":
                raise ValueError("the twelfth batch is cursed")
            if self.fault == "read":
                (HERE / "needed").read_text()
            if self.fault == "memory":
                torch.empty(2**50)
            if self.fault == "die":
                os.kill(os.getpid(), 9)
            if self.fault == "diverge":
                return loss * float("nan")
        return loss

    def log(self):
        facts = {"pid": os.getpid(), "parent": os.getppid(), "seed": torch.initial_seed()}
        facts |= {"threads": torch.get_num_threads(), "time": time.time()}
        facts["card"] = os.environ.get("CUDA_VISIBLE_DEVICES")
        with (HERE / "steps.log").open("a") as log:
            log.write(json.dumps(facts) + "\n")

    def obey(self):
        while (HERE / "pause").exists() or ((HERE / "meet").exists() and is_alone()):
            assert time.time() < DEADLINE, "nobody came"
            time.sleep(0.02)
        for order in sorted(HERE.glob("signal-*")):
            with suppress(FileNotFoundError):  # another run took it
                order.unlink()
                os.kill(os.getpid(), int(order.suffix[1:]))
                return

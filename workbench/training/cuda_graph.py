"""Replaying a whole training step on a card, without Python's cost for each of its kernels."""

import gc
from collections import deque
from collections.abc import Callable

import torch
from torch import Tensor

from workbench.training.batches import Batch

PLAIN_STEPS = 2  # in which libraries and the optimiser set up what a graph cannot
MOST_AHEAD = 4  # steps that may be queued, each with its batch in pinned memory


class GraphedStep:
    """Only for a step that runs the same kernels each time, and never waits for the card."""

    def __init__(self, step: Callable[[Batch], Tensor]) -> None:
        self.step, self.calls = step, 0
        self.graph, self.stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        self.queued: deque[torch.cuda.Event] = deque()

    def __call__(self, batch: Batch) -> Tensor:
        self.calls += 1
        if self.calls <= PLAIN_STEPS:
            torch.cuda.synchronize()
            with torch.cuda.stream(self.stream):  # the one on which it will be captured
                loss = self.step(batch)
            torch.cuda.synchronize()
            return loss
        if self.calls == PLAIN_STEPS + 1:
            self.batch = batch
            gc.collect()  # an earlier graph that is freed in mid-capture would abort this one
            with torch.cuda.graph(self.graph, stream=self.stream):
                self.loss = self.step(batch)
        for captured, new in zip(self.batch, batch, strict=True):
            if captured is not None and new is not None:
                captured.copy_(new)
        self.graph.replay()
        self.queued.append(torch.cuda.current_stream().record_event())
        if len(self.queued) > MOST_AHEAD:
            self.queued.popleft().synchronize()
        return self.loss

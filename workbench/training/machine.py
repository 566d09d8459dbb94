"""Setting a process up to train: its device, threads, memory and arithmetic."""

import ctypes
import logging
import platform
import warnings
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4
CARD_SHARE = 0.5  # of free memory that data may take; the network needs the rest


@dataclass(frozen=True)
class Machine:
    device: torch.device
    precision: str

    @property
    def name(self) -> str:
        return torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else "cpu"

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.precision == "bf16")

    def has_room(self, size: int) -> bool:
        """Whether this many bytes should live on the card. A CPU reads the mapped cache itself."""
        if self.device.type != "cuda":
            return False
        return size < CARD_SHARE * torch.cuda.mem_get_info(self.device)[0]

    def send(self, array: np.ndarray | Tensor) -> Tensor:
        """Put data on the device, without waiting for the work that is queued there."""
        tensor = torch.as_tensor(array)
        if tensor.device == self.device:
            return tensor
        return tensor.pin_memory().to(self.device, non_blocking=True)


def prepare(threads: int | None, precision: str = "auto") -> Machine:
    """Call this only in a process that exists to train or predict: the changes are global."""
    if threads:
        torch.set_num_threads(threads)
        cv2.setNumThreads(threads)
    _keep_freed_memory()
    for name in "pytorch_lightning", "lightning_fabric":
        logging.getLogger(name).setLevel(logging.ERROR)
        warnings.filterwarnings("ignore", module=name)
    if not torch.cuda.is_available():
        return Machine(torch.device("cpu"), "float32" if precision == "auto" else precision)
    torch.backends.cudnn.deterministic = True
    torch.backends.cudnn.allow_tf32 = False  # so that a record's "float32" is true
    if precision == "auto":
        precision = "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "float32"
    return Machine(torch.device("cuda", 0), precision)


def _keep_freed_memory() -> None:
    """glibc hands each large tensor back to the system, and half a step goes on page faults."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_MAX, 0)
        mallopt(M_TRIM_THRESHOLD, 2**31 - 1)

"""Setting a process up to train: its device, threads, memory and arithmetic."""

import ctypes
import logging
import platform
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from workbench.messages import UserError

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4
CARD_SHARE = 0.25  # of free memory that validation cases may take; the network needs the rest
CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}
Module = TypeVar("Module", bound=nn.Module)


@dataclass(frozen=True)
class Machine:
    device: torch.device
    precision: str

    @property
    def is_cuda(self) -> bool:
        return self.device.type == "cuda"

    @property
    def name(self) -> str:
        return torch.cuda.get_device_name(self.device) if self.is_cuda else self.device.type

    def autocast(self) -> torch.autocast:
        # A CUDA graph cannot keep cached casts, and each weight is used once anyway.
        enabled = self.precision == "bf16"
        return torch.autocast(self.device.type, torch.bfloat16, enabled, cache_enabled=False)

    def has_room(self, size: int) -> bool:
        """Whether this many bytes should live on the card. A CPU reads the mapped cache itself."""
        return self.is_cuda and size < CARD_SHARE * torch.cuda.mem_get_info(self.device)[0]

    def place(self, module: Module) -> Module:
        """Move a module to the device, with its kernels channels-last."""
        for parameter in module.to(self.device).parameters():
            if layout := CHANNELS_LAST.get(parameter.ndim):
                parameter.data = parameter.data.to(memory_format=layout)
        return module

    def staging(self, shape: Sequence[int], dtype: np.dtype) -> Tensor:
        """An empty tensor on the host, which `send` moves without a further copy."""
        return torch.empty(shape, dtype=getattr(torch, dtype.name), pin_memory=self.is_cuda)

    def send(self, values: np.ndarray | Tensor) -> Tensor:
        """Put a copy of data on the device, without waiting for the work that is queued there."""
        if isinstance(values, np.ndarray):
            array, values = values, self.staging(values.shape, values.dtype)
            values.numpy()[...] = array
        return values.to(self.device, non_blocking=self.is_cuda)


def prepare(
    threads: int | None, precision: str = "auto", device: str = "auto", wide: bool = True
) -> Machine:
    """Call this only in a process that exists to train or predict: the changes are global.

    On a CPU, bf16 pays only for a `wide` network.
    """
    if threads:
        torch.set_num_threads(threads)
        cv2.setNumThreads(threads)
    _keep_freed_memory()
    for name in "pytorch_lightning", "lightning_fabric":
        logging.getLogger(name).setLevel(logging.ERROR)
        warnings.filterwarnings("ignore", module=name)
    chosen = _choose(device)
    if chosen.type == "cuda":
        torch.backends.cudnn.deterministic = True
        torch.backends.cudnn.allow_tf32 = False  # so that a record's "float32" is true
        has_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        has_bf16 = chosen.type == "cpu" and wide and torch.cpu._is_avx512_bf16_supported()
    if precision == "auto":
        precision = "bf16" if has_bf16 else "float32"
    return Machine(chosen, precision)


def _choose(device: str) -> torch.device:
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    if device == "cpu":
        return torch.device("cpu")
    if not getattr(torch, device).is_available():
        raise UserError(
            f"device={device}, but torch {torch.__version__} finds no such device here. "
            "Leave device= out to use what there is."
        )
    chosen = torch.device(device, 0)
    try:  # torch counts a card for which it has no kernels
        torch.ones(1, device=chosen).add(1).item()
    except RuntimeError as error:
        raise UserError(_unusable(str(error).strip().partition("\n")[0])) from error
    return chosen


def _unusable(cause: str) -> str:
    remedy = "Free the GPU, or choose another with CUDA_VISIBLE_DEVICES"
    if "no kernel image" in cause:
        remedy = (
            "Install a build of torch that supports it: for a V100, P100 or GTX 10xx, "
            "that is the CUDA 12.6 build from pytorch.org"
        )
    return (
        f"torch {torch.__version__} cannot compute on this machine's GPU ({cause}). "
        f"{remedy}. To train on the CPU instead, add device=cpu."
    )


def _keep_freed_memory() -> None:
    """glibc hands each large tensor back to the system, and half a step goes on page faults."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_MAX, 0)
        mallopt(M_TRIM_THRESHOLD, 2**31 - 1)

"""The channels and depth that a network takes, and bringing other images to them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from workbench.messages import UserError, count

STRETCH = 257  # 255 becomes 65535


@dataclass(frozen=True)
class PixelFormat:
    channels: int
    dtype: str
    scan: bool = False  # its values are measurements of any type, and its channels no colours

    @classmethod
    def smallest(cls, image: np.ndarray) -> "PixelFormat":
        """Without the channels or the depth that only repeat what the image holds."""
        grey = all(np.array_equal(image[..., 0], image[..., n]) for n in range(1, image.shape[2]))
        stretched = image.dtype == np.uint16 and not (image % STRETCH).any()
        return cls(1 if grey else image.shape[2], "uint8" if stretched else image.dtype.name)

    def require_room(self, needed: "PixelFormat", source: object) -> None:
        """Refuse an image whose smallest format does not fit in this one."""
        if (self.scan or needed.scan) and needed.channels != self.channels:
            raise UserError(
                f"{source} has {count(needed.channels, 'channel')}, and the arm is trained on "
                f"{self.channels}. Give every case the same channels, in the same order."
            )
        if self.scan:
            return
        if needed.channels > self.channels:
            raise UserError(
                f"{source} is in colour, and the arm is trained on grey images. "
                "Turn it grey in the way that they were."
            )
        if needed.dtype != self.dtype and (needed.dtype, self.dtype) != ("uint8", "uint16"):
            raise UserError(
                f"{source} is {needed.dtype}, and the arm is trained on {self.dtype} images: they "
                f"have no common scale. Convert it to {self.dtype}, on their scale."
            )

    def conform(self, image: np.ndarray) -> np.ndarray:
        """An image for which there is room, in this format."""
        if self.scan:
            return image.astype(np.float32, copy=False)
        if image.shape[2] > self.channels:
            image = np.ascontiguousarray(image[..., :1])
        if (image.dtype.name, self.dtype) == ("uint8", "uint16"):
            image = image.astype(np.uint16) * STRETCH
        elif (image.dtype.name, self.dtype) == ("uint16", "uint8"):
            image = (image // STRETCH).astype(np.uint8)
        return image.repeat(self.channels, axis=2) if image.shape[2] < self.channels else image

    def convert(
        self, image: np.ndarray, source: object, any_depth: bool, tell: Callable[[str], None]
    ) -> np.ndarray:
        """A new image in this format, or a refusal. A standardised one may keep `any_depth`."""
        if self.scan or image.shape[-1] not in (1, 3):
            self.require_room(PixelFormat(image.shape[-1], image.dtype.name, True), source)
            return image.astype(np.float32, copy=False)
        wanted = PixelFormat(self.channels, image.dtype.name) if any_depth else self
        if PixelFormat(image.shape[2], image.dtype.name) != wanted:
            wanted.require_room(PixelFormat.smallest(image), source)
        if image.shape[2] < wanted.channels:
            tell("The arm was trained in colour. Grey images are repeated in each channel.")
        if (image.dtype.name, wanted.dtype) == ("uint8", "uint16"):
            tell("The arm was trained on 16-bit images. In 8-bit ones, 255 is read as 65535.")
        return wanted.conform(image)

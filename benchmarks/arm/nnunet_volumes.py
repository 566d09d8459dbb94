"""nnU-Net's own step and sliding window. Its batch is ready in memory, which favours it."""

from types import SimpleNamespace

import torch
from clock import STEPS, report, seconds
from dynamic_network_architectures.architectures.unet import PlainConvUNet
from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor
from nnunetv2.training.loss.compound_losses import DC_and_CE_loss
from nnunetv2.training.loss.dice import MemoryEfficientSoftDiceLoss
from nnunetv2.training.nnUNetTrainer.nnUNetTrainer import nnUNetTrainer
from torch import nn
from volume_task import BATCH, CLASSES, OVERLAP, PATCH, VOLUME, WIDTHS

CPU = torch.device("cpu")


def main() -> None:
    strides = [1, *[2] * (len(WIDTHS) - 1)]
    layers = {"norm_op": nn.BatchNorm3d, "nonlin": nn.ReLU, "nonlin_kwargs": {"inplace": True}}
    network = PlainConvUNet(1, len(WIDTHS), WIDTHS, nn.Conv3d, 3, strides, 2, CLASSES, 2, **layers)
    trainer = SimpleNamespace(
        network=network,
        device=CPU,
        grad_scaler=None,
        optimizer=torch.optim.SGD(network.parameters(), 0.01, momentum=0.99, nesterov=True),
        loss=DC_and_CE_loss(
            {"do_bg": False, "ddp": False}, {}, dice_class=MemoryEfficientSoftDiceLoss
        ),
    )
    shape = BATCH, 1, *PATCH
    batch = {"data": torch.randn(shape), "target": torch.randint(CLASSES, shape)}
    steps = [seconds(lambda: nnUNetTrainer.train_step(trainer, batch)) for _ in range(STEPS)]
    predictor = nnUNetPredictor(1 - OVERLAP, use_mirroring=False, device=CPU, allow_tqdm=False)
    predictor.network = network
    predictor.configuration_manager = SimpleNamespace(patch_size=PATCH)
    predictor.label_manager = SimpleNamespace(num_segmentation_heads=CLASSES)
    volume = torch.randn(1, *VOLUME)

    def predict() -> None:
        predictor.predict_sliding_window_return_logits(volume).argmax(0)

    report(steps, min(seconds(predict) for _ in range(2)))


if __name__ == "__main__":
    main()

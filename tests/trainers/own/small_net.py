import csv
from pathlib import Path

import numpy as np
import pytorch_lightning as pl
import torch
from PIL import Image
from torch.nn.functional import binary_cross_entropy_with_logits
from torch.utils.data import DataLoader


class Net(pl.LightningModule):
    def __init__(self, lr, channels=3):
        super().__init__()
        self.save_hyperparameters()
        self.layer = torch.nn.Conv2d(channels, 1, 3, padding=1)

    def forward(self, image):
        return self.layer(image)

    def training_step(self, batch, index):
        logits, weight = self(batch["image"]), torch.tensor(5.0)
        return binary_cross_entropy_with_logits(logits, batch["label"].float(), pos_weight=weight)

    def validation_step(self, batch, index):
        self.log("val_loss", self.training_step(batch, index), batch_size=1)
        self.log("epochs_left", 9.0 - self.current_epoch, batch_size=1)

    def test_step(self, batch, index):
        pass

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), self.hparams.lr)

    def prepare_data(self):
        self.prepared = True


class Data(pl.LightningDataModule):
    def __init__(self, cases):
        super().__init__()
        self.rows = list(csv.DictReader(Path(cases).read_text().splitlines()))

    def loader(self, *splits):
        def read(row):
            image = np.asarray(Image.open(row["image"]), np.float32).transpose(2, 0, 1)
            item = {"case": row["case"], "image": (image - image.mean()) / image.std()}
            if "test" not in splits:
                item["label"] = np.asarray(Image.open(row["mask"]))[None] > 0
            return item

        return DataLoader([read(row) for row in self.rows if row["split"] in splits], 2, True)

    def train_dataloader(self):
        return self.loader("train")

    def val_dataloader(self):
        return self.loader("val")

    def predict_dataloader(self):
        return self.loader("val", "cv", "test")

"""Lightning trains for 3 epochs of 10 batches, and validates on 6 after each and on 2 before."""

import lightning
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(256, 1024), nn.ReLU(), nn.Linear(1024, 256))
        self.head = nn.Linear(256, 10)
        self.loss = nn.CrossEntropyLoss()

    def training_step(self, batch):
        return self.loss(self.head(self.body(batch[0])), batch[1])

    def validation_step(self, batch):
        self.log("loss", self.loss(self.head(self.body(batch[0])), batch[1]))

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


def loader(batches):
    count = 64 * batches
    return DataLoader(TensorDataset(torch.randn(count, 256), torch.randint(10, (count,))), 64)


trainer = lightning.Trainer(
    accelerator="cpu",
    max_epochs=3,
    logger=False,
    enable_checkpointing=False,
    enable_progress_bar=False,
)
trainer.fit(Classifier(), loader(10), loader(6))

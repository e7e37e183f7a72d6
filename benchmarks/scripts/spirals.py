"""A LightningCLI classifier of two noisy spirals."""

import lightning
import torch
from lightning.pytorch.cli import LightningCLI


def spirals(count, seed):
    generator = torch.Generator().manual_seed(seed)
    radius, labels = torch.rand(count, generator=generator), torch.arange(count) % 2
    angle = 6 * radius + torch.pi * labels + 0.6 * torch.randn(count, generator=generator)
    points = torch.stack([radius * angle.cos(), radius * angle.sin()], 1)
    batches = list(zip((3 * points).split(64), labels.split(64)))
    return torch.utils.data.DataLoader(batches, batch_size=None)


class Classifier(lightning.LightningModule):
    def __init__(self, lr: float = 0.1, momentum: float = 0.9):
        super().__init__()
        self.save_hyperparameters()
        sizes = [torch.nn.Linear(2, 32), torch.nn.Tanh(), torch.nn.Linear(32, 32), torch.nn.Tanh()]
        self.layers = torch.nn.Sequential(*sizes, torch.nn.Linear(32, 2))

    def training_step(self, batch, _index):
        return torch.nn.functional.cross_entropy(self.layers(batch[0]), batch[1])

    def validation_step(self, batch, _index):
        self.log("val_loss", self.training_step(batch, 0), batch_size=len(batch[1]))

    def on_train_epoch_end(self):
        print(f"validated to {self.trainer.callback_metrics['val_loss']}", flush=True)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), self.hparams.lr, self.hparams.momentum)

    def train_dataloader(self):
        return spirals(1024, 0)

    def val_dataloader(self):
        return spirals(512, 1)


LightningCLI(Classifier, seed_everything_default=0, trainer_defaults={"enable_progress_bar": False})

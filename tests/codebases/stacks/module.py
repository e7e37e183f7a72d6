import common
import lightning
import torch


class Regression(lightning.LightningModule):
    def __init__(self, lr: float = 0.01):
        super().__init__()
        self.save_hyperparameters()
        self.layer = torch.nn.Linear(4, 1)

    def training_step(self, batch, _index):
        return torch.nn.functional.mse_loss(self.layer(batch[0]), batch[1])

    def on_train_batch_end(self, outputs, *_):
        self.log("train_loss", outputs["loss"])
        common.after_step(self.global_step)

    def validation_step(self, batch, _index):
        self.log("val_loss", self.training_step(batch, 0), sync_dist=True)

    def test_step(self, batch, _index):
        common.say(f"test_loss: {self.training_step(batch, 0).item()} at lr {self.hparams.lr}")

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), self.hparams.lr, 0.5)

    def train_dataloader(self):
        return torch.utils.data.DataLoader(common.DATA, 16 // self.trainer.world_size)

    val_dataloader = test_dataloader = train_dataloader

    def on_fit_end(self):
        common.report(self)

from lightning.pytorch.cli import LightningCLI
from module import Regression

cli = LightningCLI(Regression, run=False)
cli.trainer.fit(cli.model)

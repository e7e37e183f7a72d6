from lightning.pytorch.cli import LightningCLI
from module import Regression

LightningCLI(Regression)

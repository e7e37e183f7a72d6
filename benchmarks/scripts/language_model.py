"""A job in another style: a main function, a dataclass, numpy, DataLoader workers and a transformer."""

import logging
import time
from dataclasses import dataclass

import numpy as np
import torch
import yaml
from torch import distributed, nn
from torch.utils.data import DataLoader, Dataset, DistributedSampler

log = logging.getLogger(__name__)


@dataclass
class Settings:
    vocabulary: int
    width: int


class Tokens(Dataset):
    def __len__(self):
        return 64

    def __getitem__(self, index):
        return np.random.default_rng(index).integers(0, 500, 33)


def main():
    settings = Settings(**yaml.safe_load("{vocabulary: 500, width: 64}"))
    distributed.init_process_group("gloo")
    layer = nn.TransformerEncoderLayer(settings.width, 4, 128, batch_first=True)
    ends = nn.Embedding(settings.vocabulary, settings.width), nn.Linear(settings.width, settings.vocabulary)
    model = nn.parallel.DistributedDataParallel(nn.Sequential(ends[0], layer, ends[1]))
    optimizer = torch.optim.AdamW(model.parameters())
    loader = DataLoader(Tokens(), 8, sampler=DistributedSampler(Tokens()), num_workers=1)
    for step, batch in enumerate(loader):
        nn.functional.cross_entropy(model(batch[:, :-1]).transpose(1, 2), batch[:, 1:]).backward()
        optimizer.step()
        optimizer.zero_grad()
        if not step:
            print(f"FIRST_STEP at {time.time()}\n", end="", flush=True)
    del model
    distributed.barrier()
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()

import argparse
import os

import common
import torch
from accelerate import Accelerator
from accelerate.utils import set_seed

parser = argparse.ArgumentParser()
parser.add_argument("--output_dir", default="out")
parser.add_argument("--resume_from_checkpoint")
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--lr", type=float, default=0.01)
args = parser.parse_args()
accelerator = Accelerator()
set_seed(args.seed)
model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), args.lr, 0.5)
model, optimizer, loader = accelerator.prepare(
    model, optimizer, torch.utils.data.DataLoader(common.DATA, 16 // accelerator.num_processes)
)
first = 0
if args.resume_from_checkpoint:
    accelerator.load_state(args.resume_from_checkpoint)
    first = int(args.resume_from_checkpoint.rpartition("_")[2]) + 1
for epoch in range(first, 4):
    for step, (inputs, targets) in enumerate(loader, 2 * epoch + 1):
        loss = torch.nn.functional.mse_loss(model(inputs), targets)
        optimizer.zero_grad()
        accelerator.backward(loss)
        optimizer.step()
        common.after_step(step)
    accelerator.print(f"epoch {epoch}:", {"val_loss": loss.item()})
    accelerator.wait_for_everyone()
    accelerator.save_state(os.path.join(args.output_dir, f"epoch_{epoch}"))
    accelerator.wait_for_everyone()
common.say(f"precision {accelerator.mixed_precision}")
common.report(model)
accelerator.end_training()

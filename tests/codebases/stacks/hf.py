import sys
from dataclasses import dataclass, field

import common
import torch
from transformers import (
    GPT2Config,
    GPT2LMHeadModel,
    HfArgumentParser,
    Trainer,
    TrainerCallback,
    TrainingArguments,
    set_seed,
)


@dataclass
class ModelArguments:
    width: int = field(default=8)


class Reporter(TrainerCallback):
    def on_step_end(self, args, state, control, **_):
        common.after_step(state.global_step)


parser = HfArgumentParser((ModelArguments, TrainingArguments))
if len(sys.argv) == 2 and sys.argv[1].endswith(".yaml"):
    model_args, args = parser.parse_yaml_file(sys.argv[1])
else:
    model_args, args = parser.parse_args_into_dataclasses()
set_seed(args.seed)
sizes = {"vocab_size": 16, "n_positions": 8, "n_embd": model_args.width, "n_layer": 1, "n_head": 1}
model = GPT2LMHeadModel(GPT2Config(**sizes, resid_pdrop=0, embd_pdrop=0, attn_pdrop=0))
rows = [
    {"input_ids": (torch.arange(8) + start) % 16, "labels": (torch.arange(8) + start) % 16}
    for start in range(32)
]
trainer = Trainer(model, args, train_dataset=rows, eval_dataset=rows, callbacks=[Reporter()])
trainer.train(resume_from_checkpoint=args.resume_from_checkpoint)
common.report(model)

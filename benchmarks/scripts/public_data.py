"""Random data and tiny models for the public repositories, in the current folder."""

import struct
from pathlib import Path

import numpy
from PIL import Image
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import GPT2Config, GPT2LMHeadModel, PreTrainedTokenizerFast

rng = numpy.random.default_rng(0)


def made(name):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    return Path(name)


for split in ("train", "val"):
    for number in range(32):
        image = Image.fromarray(rng.integers(0, 100 + number % 8 * 20, (32, 32, 3), dtype="uint8"))
        image.save(made(f"images/{split}/{number % 8}/{number}.png"))

for name, count in [("train", 60_000), ("t10k", 10_000)]:
    labels = rng.integers(0, 10, count, dtype="uint8")
    pixels = rng.integers(0, 200, (count, 784), dtype="uint8") + 5 * labels[:, None]
    made(f"MNIST/raw/{name}-images-idx3-ubyte").write_bytes(
        struct.pack(">4i", 2051, count, 28, 28) + pixels.tobytes()
    )
    made(f"MNIST/raw/{name}-labels-idx1-ubyte").write_bytes(
        struct.pack(">2i", 2049, count) + labels.tobytes()
    )

words = [*"abcdefghijklmno", "end"]
lines = [" ".join(words[(start + step) % 15] for step in range(15)) for start in range(400)]
made("text.txt").write_text("\n".join(lines))
tokenizer = Tokenizer(models.WordLevel({word: number for number, word in enumerate(words)}, "end"))
tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="end", pad_token="end").save_pretrained("gpt")
GPT2LMHeadModel(GPT2Config(vocab_size=16, n_positions=64, n_embd=16, n_layer=1, n_head=1)).save_pretrained(
    "gpt"
)

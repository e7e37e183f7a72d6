"""Tiny synthetic data: reddish and bluish 32x32 images, and square masks. Needs Pillow and numpy."""

import os
import shutil

import numpy as np
from PIL import Image

rng = np.random.default_rng(0)
for split, n in (("train", 16), ("val", 8)):
    for ch, name in ((2, "blue"), (0, "red")):
        d = f"data/cls/{split}/{name}"
        os.makedirs(d, exist_ok=True)
        for i in range(n):
            a = rng.integers(0, 120, (32, 32, 3), dtype=np.uint8)
            a[..., ch] += 130
            Image.fromarray(a).save(f"{d}/{i}.png")
    for k in ("img", "ann"):
        os.makedirs(f"data/seg/{k}/{split}", exist_ok=True)
    for i in range(n):
        a = rng.integers(0, 100, (64, 64, 3), dtype=np.uint8)
        m = np.zeros((64, 64), np.uint8)
        x, y = rng.integers(0, 32, 2)
        a[y : y + 32, x : x + 32] += 150
        m[y : y + 32, x : x + 32] = 1
        Image.fromarray(a).save(f"data/seg/img/{split}/{i}.png")
        Image.fromarray(m).save(f"data/seg/ann/{split}/{i}.png")
# the same images laid out as ImageNet, so that shipped *_in1k.py configs run by name

os.makedirs("data/imagenet/meta", exist_ok=True)
for split in ("train", "val"):
    shutil.copytree(f"data/cls/{split}", f"data/imagenet/{split}", dirs_exist_ok=True)
    with open(f"data/imagenet/meta/{split}.txt", "w") as f:
        for k, name in enumerate(("blue", "red")):
            for i in range(2):
                f.write(f"{name}/{i}.png {k}\n")

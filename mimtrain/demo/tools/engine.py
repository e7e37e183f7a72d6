"""What the demo's train and test scripts share: configs, data, the model and its ranks."""

from __future__ import annotations

import ast
import os
import runpy
from typing import Any

import torch
import torch.distributed as dist
from torch import nn

CLASSES = 3


def _merge(base: dict[str, Any], update: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in update.items():
        merged[key] = _merge(base.get(key) or {}, value) if isinstance(value, dict) else value
    return merged


def load_config(path: str, options: list[str]) -> dict[str, Any]:
    own = {key: value for key, value in runpy.run_path(path).items() if not key.startswith("__")}
    config: dict[str, Any] = {}
    for base in own.pop("_base_", []):
        config = _merge(config, load_config(os.path.join(os.path.dirname(path), base), []))
    config = _merge(config, own)
    for option in options:
        dotted, _, text = option.partition("=")
        try:
            value = ast.literal_eval(text)
        except (ValueError, SyntaxError):
            value = text
        for key in reversed(dotted.split(".")):
            value = {key: value}
        config = _merge(config, value)
    return config


def start_ranks(launcher: str) -> tuple[int, int, torch.device]:
    """This rank, the number of ranks, and this rank's device."""
    on_gpus = torch.cuda.is_available() and torch.cuda.device_count() >= int(
        os.environ.get("LOCAL_WORLD_SIZE", 1)
    )
    device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0))) if on_gpus else torch.device("cpu")
    if on_gpus:
        torch.cuda.set_device(device)
    if launcher == "none":
        return 0, 1, device
    dist.init_process_group("nccl" if on_gpus else "gloo")
    return dist.get_rank(), dist.get_world_size(), device


def spirals(count: int, seed: int, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    """Points on three noisy spiral arms, and the arm of each."""
    generator = torch.Generator().manual_seed(seed)
    labels = torch.randint(CLASSES, (count,), generator=generator)
    radius = 0.3 + 2 * torch.rand(count, generator=generator)
    angle = labels * 2 * torch.pi / CLASSES + 1.5 * radius + 0.3 * torch.randn(count, generator=generator)
    return torch.stack([radius * angle.cos(), radius * angle.sin()], dim=1).to(device), labels.to(device)


def build_model(width: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(2, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, CLASSES)
    )


def accuracy(model: nn.Module, count: int, device: torch.device) -> float:
    points, labels = spirals(count, 1, device)
    with torch.no_grad():
        return float(100 * (model(points).argmax(dim=1) == labels).double().mean())

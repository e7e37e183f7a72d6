"""What a logged name tells: whether it is a result at all, and which way is better."""

from __future__ import annotations

import functools
import re

STEPS = ("step", "global_step", "iter", "iteration", "epoch")  # finest first
COUNTING = re.compile(
    r"(step|iter|iteration|epoch|batch|sample|token|episode|update|frame|round|fold)e?s?|it|idx|index|n"
)
BOOKKEEPING = re.compile(
    r"lr|rate|time|timestamp|runtime|elapsed|second|seconds|sec|ms|eta|memory|mem|momentum|seed|norm|flos|mfu|sps|hp"
    r"|weight|coef|scale|factor|threshold|interval"
)
# They outweigh any other word, as in `mask_iou_loss`. `losses/` is only a heading, also of an entropy.
COSTS = {"loss", "error", "err"}
LOWER = re.compile(
    r"nll|ppl|perplexity|bpd|bpc|lpips|fid|kid|wer|cer|eer|mae|r?mse|mape|nme|epe|mpjpe|ece|brier"
)
HIGHER = re.compile(
    r"acc|accuracy|top\d+|m?ap|m?ar|m?iou|m?dice|[ma]acc|f\d|auc|auroc|precision|recall|bleu|rougel?|psnr|ssim|ndcg|mrr"
    r"|reward|return|hmean|pck"
)
SPLITS = {"val", "valid", "validation", "eval", "test", "dev"}


def words_of(name: str) -> list[str]:
    """`val/Top1_acc` has val, top1 and acc."""
    return re.findall(r"(?:top|f)\d+|[a-z]+", name.lower())


@functools.lru_cache(maxsize=4096)
def goal_of(name: str) -> str | None:
    """`min`, `max`, or None where the name does not surely tell."""
    words = words_of(name)
    if COSTS.intersection(words):
        return "min"
    is_lower = any(map(LOWER.fullmatch, words))
    is_higher = any(map(HIGHER.fullmatch, words)) or set(words) - SPLITS == {"score"}
    if is_lower == is_higher:
        return None
    return "min" if is_lower else "max"


def split_goal(text: str) -> tuple[str, str | None]:
    """NAME[:min|:max] as its name, and the goal that is stated or that the name tells."""
    name, _, goal = text.rpartition(":")
    if goal in ("min", "max"):
        return name, goal
    return text, goal_of(text)


@functools.lru_cache(maxsize=4096)
def is_result(name: str) -> bool:
    """Not a counter, a time or a learning rate. `val_loss_epoch` is one, and `epoch` is not."""
    words = words_of(name)
    if not words or words[0] == "unnamed":
        return False
    if "rate" in words:
        return "learning" not in words
    if any(map(BOOKKEEPING.fullmatch, words)):
        return words[-1] in COSTS
    return goal_of(name) is not None or not any(map(COUNTING.fullmatch, words))


def is_held_out(name: str) -> bool:
    return bool(SPLITS.intersection(words_of(name)))


def is_training_loss(name: str) -> bool:
    words = [word for word in words_of(name) if word not in ("train", "training", "step")]
    return words == ["loss"]

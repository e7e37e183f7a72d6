"""How many nodes, tasks and GPUs a request means."""

from __future__ import annotations

import math
import re
from typing import Callable, NamedTuple, Sequence

from ...errors import Refusal
from ...model.options import Request

USUAL_GPUS_PER_NODE = 8


class Layout(NamedTuple):
    nodes: int
    ranks: int
    gpus: int


def usable_gpus(gres: str, gpu_type: str | None) -> int:
    """Of one node, from such as `gpu:a100:3(S:0-1),gpu:1g.10gb:7`. MIG slices count only when asked for."""
    total = 0
    for kind, count in re.findall(r"\bgpu(?::([^:,(\s]+))?:(\d+)(?![\w.])", gres):
        if kind == gpu_type or not (gpu_type or re.search(r"\dg\.\d+gb", kind)):
            total += int(count)
    return total


def fewest_nodes(gpus: int, sizes: Sequence[int]) -> int:
    """That hold the GPUs evenly, among nodes with these counts of them."""
    largest = max(sizes, default=0) or USUAL_GPUS_PER_NODE
    even = [nodes for nodes in range(math.ceil(gpus / largest), gpus + 1) if gpus % nodes == 0]
    there = (nodes for nodes in even if sum(size >= gpus // nodes for size in sizes) >= nodes)
    return next(there, even[0])


def lay_out(
    request: Request, one_process: bool, node_sizes: Callable[[], Sequence[int]], nodes: int | None = None
) -> Layout:
    """As few nodes as hold the GPUs evenly, unless the request says otherwise or `nodes` is already fixed."""
    each = request.gpus_per_node
    each_is_typed = "gpus_per_node" in request.typed
    gpus = _total_gpus(request)
    nodes = nodes or request.nnodes
    if not nodes and gpus <= 1:
        nodes = 1
    elif not nodes and each and each_is_typed:
        nodes = math.ceil(gpus / each)
    elif not nodes:
        nodes = fewest_nodes(gpus, [each] * gpus if each else node_sizes())
    if each and each_is_typed and gpus > each and gpus != each * nodes:
        raise _does_not_fill(gpus, nodes, each)
    if gpus % nodes:
        raise _does_not_fill(gpus, nodes, each)
    ranks = 1 if one_process else request.nproc or gpus or nodes
    if ranks % nodes:
        why = f"{ranks} ranks do not divide evenly"
        if one_process:
            why = "This codebase starts its own ranks, on one node"
        raise Refusal(f"{why}, but the job has {nodes} nodes.", "Change --nproc, --gpus or --nnodes.")
    return Layout(nodes, ranks, gpus)


def _total_gpus(request: Request) -> int:
    if request.gpus is not None:
        return request.gpus
    if request.nnodes:
        return request.nnodes * (request.gpus_per_node or 1)
    if request.gpus_per_node and "gpus_per_node" in request.typed:
        return request.gpus_per_node
    return 1


def _does_not_fill(gpus: int, nodes: int, each: int | None) -> Refusal:
    how = f"of {each}" if each else "evenly"
    whole = each or max(1, gpus // nodes)
    return Refusal(
        f"{gpus} GPUs do not fill {nodes} nodes {how}.",
        f"Pass --gpus {whole * nodes}, or a --gpus-per-node that divides {gpus}.",
    )

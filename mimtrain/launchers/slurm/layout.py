"""How many nodes, tasks and GPUs a request means."""

from __future__ import annotations

import math
from typing import Callable, NamedTuple

from ...errors import Refusal
from ...model.options import Request

USUAL_GPUS_PER_NODE = 8


class Layout(NamedTuple):
    nodes: int
    ranks: int
    gpus: int


def lay_out(request: Request, one_process: bool, largest_node: Callable[[], int | None]) -> Layout:
    """As few nodes as hold the GPUs evenly, unless the request says otherwise."""
    each = request.gpus_per_node
    each_is_typed = "gpus_per_node" in request.typed
    gpus = _total_gpus(request)
    nodes = request.nnodes
    if not nodes:
        most = each
        if not most and gpus > 1:
            most = largest_node()
        nodes = max(1, math.ceil(gpus / (most or USUAL_GPUS_PER_NODE)))
        while gpus % nodes and not each_is_typed:
            nodes += 1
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

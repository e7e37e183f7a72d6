"""TensorBoard's event files, through the message classes of the library that wrote them."""

from __future__ import annotations

import importlib
import importlib.util
import struct
from typing import IO, Any, Iterator

from .scalars import Row

LIBRARIES = {
    "tensorboard": "tensorboard.compat.proto.event_pb2",
    "tensorboardX": "tensorboardX.proto.event_pb2",
}
LARGEST_SCALARS = 1 << 16  # a larger record holds a picture or a graph
FLOAT = 1  # among a tensor's types


def _records(raw: IO[bytes]) -> Iterator[bytes]:
    """Each is a length, a checksum, the data and a checksum. The last may be torn."""
    while len(head := raw.read(12)) == 12:
        length = int.from_bytes(head[:8], "little")
        if length > LARGEST_SCALARS:
            raw.seek(min(length, 1 << 40) + 4, 1)
            continue
        data = raw.read(length + 4)
        if len(data) == length + 4:
            yield data[:length]


def _number(value: Any) -> float | None:
    if value.HasField("simple_value"):
        return float(f"{value.simple_value:.7g}")  # a 32-bit float, without the digits that it never had
    tensor = value.tensor
    if tensor.dtype == FLOAT and len(tensor.tensor_content) == 4:
        return float(struct.unpack("<f", tensor.tensor_content)[0])
    numbers = [*tensor.float_val, *tensor.double_val]
    return float(numbers[0]) if len(numbers) == 1 else None


def event_rows(raw: IO[bytes]) -> Iterator[Row]:
    """A row for each step."""
    installed = [module for library, module in LIBRARIES.items() if importlib.util.find_spec(library)]
    if not installed:
        return
    parse = importlib.import_module(installed[0]).Event.FromString
    torn = importlib.import_module("google.protobuf.message").DecodeError
    row: Row = {}
    for record in _records(raw):
        try:
            event = parse(record)
        except torn:
            break
        for value in event.summary.value:
            if row and (row["step"] != event.step or value.tag in row):
                yield row
                row = {}
            row.update({"step": event.step, value.tag: _number(value)})
    yield row

"""The base of every typed message and record. `dataclasses` and `typing` would slow each rank's start."""

from __future__ import annotations

import json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, ClassVar, Mapping

    from typing_extensions import Self, dataclass_transform

    @dataclass_transform(kw_only_default=True)
    class _CheckedLikeDataclass: ...

else:
    _CheckedLikeDataclass = object


class Message(_CheckedLikeDataclass):
    """Its fields are its annotated attributes. Only those that were set are written, known or not."""

    # For each field that is not plain JSON: what makes its value from the JSON.
    READERS: ClassVar[Mapping[str, Callable[[Any], object]]] = {}

    def __init__(self, **fields: object) -> None:
        vars(self).update(fields)

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Self:
        message = cls.__new__(cls)
        vars(message).update(fields)
        for name, read in cls.READERS.items():
            if fields.get(name) is not None:
                setattr(message, name, read(fields[name]))
        return message

    @classmethod
    def decode(cls, text: str | bytes) -> Self:
        """Raises ValueError for text that is not such a message."""
        fields = json.loads(text)
        if not isinstance(fields, dict):
            raise ValueError("not a JSON object")
        return cls.from_json(fields)

    def encode(self, indent: int | None = None) -> str:
        return json.dumps(self, default=vars, indent=indent)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.encode()})"

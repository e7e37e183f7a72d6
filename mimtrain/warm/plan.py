"""What the fork server is told as it starts."""

from __future__ import annotations

from ..rank.message import Message

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Mapping, Sequence


class PreloadPlan(Message):
    script: str
    packages: Sequence[str]  # the __init__.py files that run before a module does
    first_path: str  # the script's sys.path[0]
    configs: Sequence[str]  # those that are Python
    safe: Sequence[str]  # libraries that may be imported ahead
    harmless: Sequence[str]  # libraries known not to change a later import
    late: Mapping[str, Sequence[str]]  # lazy imports, and the words in the user's code that lead to each
    forks_launcher: bool  # whether the launcher is itself a Python program that needs torch
    token: str = ""
    listener: int = -1

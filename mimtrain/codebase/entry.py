"""Which file of a codebase a verb starts."""

from __future__ import annotations

from pathlib import Path

from ..errors import Refusal
from ..model.verbs import Verb
from ..notes import note
from .dialect import Dialect
from .lookup import NOT_THE_PACKAGE, Codebase

# The first pattern that matches decides.
TRAINING = (
    *("tools/train.py", "train.py", "src/train.py", "*/train.py", "src/*/train.py"),
    *("tools/train_net.py", "train_net.py", "main.py", "src/main.py"),
)
TESTING = ("tools/test.py", "test.py", "src/test.py", "src/eval.py", "eval.py", "tools/test_net.py")
MOST_LISTED = 15


def _module_places(codebase: Codebase, module: str) -> list[Path]:
    stem = module.replace(".", "/")
    source = codebase.package.parent if codebase.package else codebase.root / "src"
    return [
        folder / name for folder in (codebase.root, source) for name in (f"{stem}.py", f"{stem}/__main__.py")
    ]


def _matches(root: Path, pattern: str) -> list[Path]:
    found = sorted(path for path in root.glob(pattern) if path.is_file())
    return [path for path in found if "*" not in pattern or path.parent.name not in NOT_THE_PACKAGE]


def _usual(root: Path, patterns: tuple[str, ...]) -> list[Path]:
    return next(filter(None, (_matches(root, pattern) for pattern in patterns)), [])


def entry_path(codebase: Codebase, verb: Verb, stated: Dialect) -> Path:
    if codebase.script:
        return codebase.script
    root = codebase.root
    kind, key, named = (
        ("train", "script", stated.script) if verb.trains else ("test", "test_script", stated.test_script)
    )
    next_step = (
        f'Give the script\'s path in place of the package, or put {key} = "PATH" in its mimtrain.toml.'
    )
    places = [root / named] if named else []
    if verb.trains and stated.module:
        places = _module_places(codebase, stated.module)
    found = (
        [place for place in places if place.is_file()][:1]
        if places
        else _usual(root, TRAINING if verb.trains else TESTING)
    )
    if len(found) == 1:
        if not places and found[0].parent not in (root, root / "tools"):
            note(f"script {found[0]}")
        return found[0]
    candidates = found or [
        path for depth in ("", "*/", "*/*/") for path in sorted(root.glob(f"{depth}*{kind}*.py"))
    ]
    if candidates and not places:
        listed = "".join(f"\n  {path}" for path in candidates[:MOST_LISTED])
        raise Refusal(f"{codebase.name} has no one usual {kind} script. It may be:{listed}", next_step)
    searched = "".join(
        f"\n  {place}" for place in places or [root / "tools" / f"{kind}.py", root / f"{kind}.py"]
    )
    raise Refusal(f"{codebase.name} has no {kind} script. Searched:{searched}", next_step)

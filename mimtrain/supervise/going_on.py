"""What a further attempt goes on from. A pure policy: it never overwrites what it cannot account for."""

from __future__ import annotations

from enum import Enum, auto
from typing import NamedTuple


class Way(Enum):
    FROM_CHECKPOINT = auto()
    SCRIPT_FINDS_IT = auto()
    FROM_THE_START = auto()
    # The rest are refusals.
    WORK_DIR_GONE = auto()
    OTHERS_IN_THE_WAY = auto()
    WOULD_LOAD_CUT_OFF = auto()
    CANNOT_RESUME = auto()

    @property
    def is_open(self) -> bool:
        return self in (Way.FROM_CHECKPOINT, Way.SCRIPT_FINDS_IT, Way.FROM_THE_START)


class Situation(NamedTuple):
    can_resume: bool = True
    takes_path: bool = True  # or the script chooses its checkpoint itself
    has_own_folder: bool = False  # the script saves in a place that it alone knows to be its own
    work_dir_is_gone: bool = False
    has_whole: bool = False  # a checkpoint of the run's own
    cut_off: int = 0  # its own, and later than that
    has_dead_end: bool = False  # something else that it saved
    others_in_the_way: bool = False  # which going on could overwrite or take


def choose_way(seen: Situation) -> Way:
    if seen.work_dir_is_gone:
        return Way.WORK_DIR_GONE
    has_saved = seen.has_whole or seen.has_dead_end or seen.others_in_the_way
    finds_it = seen.can_resume and not seen.takes_path
    if finds_it and seen.cut_off:
        return Way.WOULD_LOAD_CUT_OFF
    if finds_it and seen.has_own_folder and has_saved:
        return Way.SCRIPT_FINDS_IT
    if seen.others_in_the_way:
        return Way.OTHERS_IN_THE_WAY
    if seen.can_resume and seen.has_whole:
        return Way.FROM_CHECKPOINT if seen.takes_path else Way.SCRIPT_FINDS_IT
    # A crash cuts off one checkpoint. Several are more likely of a format that we misread.
    if has_saved or seen.cut_off > 1:
        return Way.CANNOT_RESUME
    return Way.FROM_THE_START

"""Finds what a test or a benchmark has started, wherever it is in the process tree."""

from contextlib import suppress

import psutil


def marked_processes(variable, mark):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(variable) == mark and process.status() != "zombie":
                found.append(process)
    return found

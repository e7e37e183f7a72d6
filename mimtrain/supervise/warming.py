"""Finds a fork server for each of a job's attempts, and learns from each for the next."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import Mapping, Sequence

from ..notes import note
from ..plan.job import Job
from ..plan.profile import learn, load_profile, profile_file, save_profile
from ..plan.warm_start import (
    imports_again,
    is_slow_to_start,
    native_settings,
    preload_plan,
    unless_outdated,
    why_cold,
)
from ..rank.messages import ServerAddress
from ..rank.slots import AttemptFolder
from ..warm.client import Servers, send_plan
from .kept_servers import any_may_be_kept, kept_address

SLOW_STARTS_BEFORE_A_HINT = 3


class Warming:
    def __init__(self, job: Job, servers: Servers, env: Mapping[str, str]) -> None:
        self.job = job
        self.env = env
        self.why_cold = why_cold(job)
        self.profile = unless_outdated(job, load_profile(job))
        self.steps = self.profile.steps
        self.is_kept = False
        self.address: ServerAddress | None = None
        if not self.why_cold:
            try:
                self.address = self._find_server(servers)
            except OSError as error:  # such as a full temporary folder
                self.why_cold = f"the fork server could not start: {error}"

    def _find_server(self, servers: Servers) -> ServerAddress | None:
        job = self.job
        self.why_cold = "one process that starts once gains nothing"
        if not (imports_again(job) or job.request.keep_warm or any_may_be_kept()):
            return None
        plan = preload_plan(job, self.profile, self.env)
        try:
            profile_file(job).parent.mkdir(0o700, parents=True, exist_ok=True)
            with open(plan.findings, "a"), servers.lock:
                address = kept_address(plan, job.request.keep_warm)
        except OSError:  # a cache that cannot be written
            plan.findings = f"/proc/{os.getpid()}/fd/{servers.scratch_file()}"
            address = None
        self.is_kept = address is not None
        if not address and not imports_again(job):
            return None
        self.why_cold = ""
        self.steps = plan.steps
        return address or servers.address(plan)

    def learn_from(self, number: int, folder: AttemptFolder, ranks: Sequence[str]) -> None:
        if why_cold(self.job):
            return
        profile = learn(self.profile, self.steps, folder, ranks)
        profile.native_settings = native_settings(self.job, profile)
        is_launch = number == 1 and not self.job.trial and not self.is_kept
        if is_launch and profile.slow_starts < SLOW_STARTS_BEFORE_A_HINT and is_slow_to_start(profile):
            profile.slow_starts += 1
            if profile.slow_starts == SLOW_STARTS_BEFORE_A_HINT:
                note("--keep-warm 30 would keep this script's libraries loaded for its next launch")
        if profile != self.profile:
            save_profile(self.job, profile)
            if self.is_kept and self.address:  # it loads the rest while the user reads the result
                with suppress(OSError):
                    send_plan(self.address, preload_plan(self.job, profile, self.env))

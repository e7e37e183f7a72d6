"""Prints each rank's weight checksum: equal sums on different data prove that gradients were all-reduced."""

import hashlib
import os
import time

try:
    from mmengine.hooks import Hook
    from mmengine.registry import HOOKS
except ImportError:
    from mmcv.runner import HOOKS, Hook


@HOOKS.register_module()
class RankProbe(Hook):
    first = None

    def before_train_iter(self, runner, *_, **__):
        if self.first is None:
            self.first = runner.iter
            print(f"FIRST_STEP {runner.iter} at {time.time()}\n", end="", flush=True)
        if os.environ.get("DIE_AT_STEP") == str(runner.iter):
            os.kill(os.getpid(), 9)

    def after_run(self, runner):
        weights = b"".join(p.detach().cpu().numpy().tobytes() for p in runner.model.parameters())
        digest = hashlib.sha256(weights).hexdigest()[:16]
        print(f"PROBE rank={runner.rank}/{runner.world_size} sum={digest}\n", end="", flush=True)

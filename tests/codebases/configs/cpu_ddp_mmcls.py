"""Test-only: let mmcls 0.25 / mmcv 1.x run real DDP on CPU (gloo). Loaded by custom_imports."""

import mmcls.apis.train
import mmcv.runner.dist_utils
import torch
from torch.nn.parallel import DistributedDataParallel

mmcv.runner.dist_utils._init_dist_pytorch = (  # the original does rank % torch.cuda.device_count()
    lambda backend, **kw: torch.distributed.init_process_group(backend, **kw)
)


class CpuDDP(DistributedDataParallel):
    def train_step(self, data, optimizer):
        loss, log_vars = self.module._parse_losses(self(**data))
        return dict(loss=loss, log_vars=log_vars, num_samples=len(data["img"]))


mmcls.apis.train.wrap_distributed_model = lambda model, device, **kw: CpuDDP(model, **kw)

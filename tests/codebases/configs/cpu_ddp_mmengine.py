"""Test-only: let mmengine run real DDP on CPU (gloo). Loaded by the config's custom_imports."""

import torch
from mmengine.model import MMDistributedDataParallel
from mmengine.registry import MODEL_WRAPPERS

torch.cuda.set_device = lambda device: None  # mmengine calls it unconditionally


@MODEL_WRAPPERS.register_module()
class CpuDDP(MMDistributedDataParallel):
    def __init__(self, module, device_ids=None, **kw):  # mmengine forces device_ids=[LOCAL_RANK]
        super().__init__(module=module, **kw)

_base_ = ["./tiny_mmpretrain.py"]
custom_imports = dict(imports=["cpu_ddp_mmengine", "rank_probe"])
model_wrapper_cfg = dict(type="CpuDDP")
custom_hooks = [dict(type="RankProbe")]

_base_ = ["./tiny_mmcls.py"]
custom_imports = dict(imports=["cpu_ddp_mmcls", "rank_probe"])
custom_hooks = [dict(type="RankProbe")]

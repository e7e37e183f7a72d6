"""The variables that are read where no hook of ours can see it."""

import re

READ_BY_PYTHON = re.compile(r"LD_|PYTHON|LANG|LC_|TZ$|HOME$|GLIBC_")  # as it starts
# Native libraries read these as they load, where Python cannot see it.
READ_AT_LOAD = re.compile(
    r"(OMP|GOMP|KMP|MKL|OPENBLAS|GOTO|BLIS|VECLIB|NUMEXPR|NPY|MALLOC|DNNL|ONEDNN|ATEN|C10|GLOG|TF|XLA|OPENCV|ARROW"
    r"|TORCH_CPP|TORCH_SHOW|TORCH_DISTRIBUTED|PYTORCH_JIT|PYTORCH_(CUDA_)?ALLOC)_"
)

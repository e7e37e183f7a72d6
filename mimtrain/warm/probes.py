"""Libraries ask at import whether there is a GPU. A child asks the driver, so ours never starts."""

from __future__ import annotations

import os
import pickle
import sys

from .guards import Unsafe

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

# torch looks these up at each call, so no library keeps a reference to a stand-in.
QUESTIONS = {
    "torch._C": ["_cuda_getDeviceCount", "_xpu_getDeviceCount"],
    "torch.cuda": [
        *(
            "_raw_device_count_nvml",
            "_raw_device_uuid_nvml",
            "_raw_device_count_amdsmi",
            "_raw_device_uuid_amdsmi",
        ),
    ],
}
DEVICE_VARIABLES = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "ZE_AFFINITY_MASK")


def _in_child(question: Callable[[], object]) -> object:
    reader, writer = os.pipe()
    pid = os.fork()
    if not pid:
        try:
            os.write(writer, pickle.dumps(question()))
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader, "rb") as file:
        answer = file.read()
    os.waitpid(pid, 0)
    if not answer:
        raise Unsafe("it asks the GPU's driver, which fails")
    return pickle.loads(answer)


def _refuse_to_start(*_: object) -> None:
    raise Unsafe("it starts the GPU's driver")


class Probes:
    def __init__(self) -> None:
        self.pid = os.getpid()
        self.answers: dict[object, object] = {}
        self.replaced: list[tuple[Any, str, object]] = []

    def put_in_place(self) -> None:
        self.pid = os.getpid()
        if self.replaced or "torch.cuda" not in sys.modules:
            return
        for module, names in QUESTIONS.items():
            for name in filter(vars(sys.modules[module]).__contains__, names):
                self._replace(module, name, self._answering(vars(sys.modules[module])[name]))
        if hasattr(sys.modules["torch._C"], "_cuda_init"):
            self._replace("torch._C", "_cuda_init", _refuse_to_start)

    def take_away(self) -> None:
        while self.replaced:
            setattr(*self.replaced.pop())

    def _replace(self, module: str, name: str, function: object) -> None:
        self.replaced.append((sys.modules[module], name, getattr(sys.modules[module], name)))
        setattr(sys.modules[module], name, function)

    def _answering(self, question: Callable[[], object]) -> Callable[[], object]:
        def answer() -> object:
            key = (question, *map(os.environ.get, DEVICE_VARIABLES))  # which also notes them as read
            if key not in self.answers:
                self.answers[key] = _in_child(question)
            return self.answers[key]

        return answer

    def hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        """A library that calls the driver itself is stopped before it can."""
        if (
            event == "ctypes.dlsym"
            and os.getpid() == self.pid
            and str(arguments[1]).startswith(("cuInit", "nvmlInit"))
        ):
            _refuse_to_start()

"""The code that the tests run. The first scalar of a run picks the kernel."""

import os
from pathlib import Path

from simpler import ArgDirection, Kernel, Sources

KERNELS = Path(__file__).parent / "kernels"
EXAMPLE = Path(__file__).parents[3] / "examples/my_example"
ADD, MEET, DESCRIBE = range(3)
PROBE = Sources(
    KERNELS / "probe.cpp",
    "probe",
    [Kernel(number, KERNELS / f"{name}.c", "aiv") for number, name in enumerate(["add", "meet", "describe"])],
    signature=[ArgDirection.IN, ArgDirection.INOUT],
)


class Meeting:
    """Holds the kernel `meet` in the middle of a run, with no reliance on time."""

    def __init__(self) -> None:
        (self._arrived, arrive), (wait, self._go) = os.pipe(), os.pipe()
        self.scalars = [MEET, os.getpid(), arrive, wait]

    def await_kernel(self) -> None:
        os.read(self._arrived, 1)

    def release(self) -> None:
        os.write(self._go, b".")

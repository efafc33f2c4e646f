"""The settings of one run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import TypeAlias

from . import _native
from .errors import InvalidError

RingSizes: TypeAlias = int | str | Sequence[int | str]


@dataclass(slots=True)
class RuntimeEnv:
    """The sizes of the four rings, by scope depth. 0 takes the default.

    Each field takes one size for all or four, as numbers or as text such as "64MiB", and reads as a list of four.
    """

    ring_task_window: RingSizes = 0
    ring_heap: RingSizes = 0
    ring_dep_pool: RingSizes = 0

    def __setattr__(self, name: str, value: RingSizes) -> None:
        is_several = isinstance(value, Sequence) and not isinstance(value, str)
        text = ",".join(map(str, value)) if is_several else str(value)  # type: ignore[arg-type]
        try:
            sizes = _native.ring_sizes(text)
        except InvalidError as error:
            raise InvalidError(f"runtime_env.{name} cannot be {value!r}: {error}") from None
        object.__setattr__(self, name, sizes)


@dataclass(slots=True)
class CallConfig:
    """The settings of one run. The default records nothing, and any diagnostic needs `output_prefix`."""

    aicpu_thread_num: int = 0
    """AICPU threads, of which one orchestrates: at least 2, or 0 for all that the chip has."""
    enable_chip_swimlane: int = 0
    """1 records kernel times, 2 adds dispatch and finish times, 3 scheduler phases, and 4 submits."""
    enable_dump_args: int = 0
    """1 dumps the arguments that the orchestration marks, 2 all, and 3 describes all but dumps the marked."""
    enable_pmu: int = 0
    """The event type to count: 1, 2, or 4 to 8."""
    enable_dep_gen: int = False
    """Whether to write the task graph."""
    enable_scope_stats: int = False
    """Whether to record how full the rings are at each scope."""
    runtime_env: RuntimeEnv = field(default_factory=RuntimeEnv)
    """Ring sizes. A dict of them is taken too."""
    output_prefix: str | PathLike[str] = ""
    """The folder for artifacts, which is created if need be."""
    exact_output_prefix: bool = False
    """Whether a process of mpirun, srun or torchrun uses that very folder, and not `proc<rank>` in it."""

    def __setattr__(self, name: str, value: object) -> None:
        if name == "runtime_env" and isinstance(value, Mapping):
            value = RuntimeEnv(**value)
        object.__setattr__(self, name, value)

    def validate(self) -> None:
        """Checks all that can be checked without a device. Every run does this first."""
        _native.validate(self)

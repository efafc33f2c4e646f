"""The engine of a worker at level 2."""

from typing import Any

from . import _native
from .args import ArgDirection, TaskArgs, TensorArgType, task_args
from .code import ChipCallable
from .config import CallConfig
from .errors import InvalidError
from .handles import CallableHandle, Outcome, RunHandle
from .tensors import Buffer, Tensor, describe

_DIRECTIONS: dict[TensorArgType | None, ArgDirection] = {
    TensorArgType.INPUT: ArgDirection.IN,
    TensorArgType.OUTPUT: ArgDirection.OUT,
    TensorArgType.OUTPUT_EXISTING: ArgDirection.OUT,
}


def _memory(tensor: Tensor) -> object:
    if not isinstance(tensor.source, Buffer):
        return tensor.source
    memory = tensor.source._open()
    if isinstance(memory, _native.SharedMemory):
        return tensor.buffer
    if tensor.offset:
        raise InvalidError("a tensor in a device buffer must start at its first byte")
    return memory


def _tensors(args: TaskArgs, signature: tuple[ArgDirection, ...]) -> list[tuple[object, int, tuple[int, ...], int]]:
    tensors: list[tuple[object, int, tuple[int, ...], int]] = []
    for index, given in enumerate(args._tensors):
        if index < len(signature):
            direction = signature[index]
        else:
            direction = _DIRECTIONS.get(args._tags[index], ArgDirection.INOUT)
        try:
            if isinstance(given, Tensor):
                if not isinstance(given.source, Buffer):
                    describe(given.source)  # Refuses an array of objects, whatever it is passed off as.
                tensors.append((_memory(given), given.dtype, given.shapes, direction))
            else:
                dtype, shape = describe(given)
                tensors.append((given, dtype, shape, direction))
        except (InvalidError, TypeError) as error:
            raise type(error)(f"tensor argument {index}: {error}") from None
    return tensors


class ChipEngine:
    def __init__(self, platform: str, settings: dict[str, Any]) -> None:
        self.chip = _native.Chip(platform, settings)
        self.loaded: dict[CallableHandle, _native.Loaded] = {}

    def load(self, handle: CallableHandle) -> None:
        assert isinstance(handle._target, ChipCallable)
        self.loaded[handle] = self.chip.register(handle._target._files())

    def _find(self, handle: Any) -> _native.Loaded:
        if not isinstance(handle, CallableHandle):
            raise TypeError(f"a run at level 2 takes what Worker.register returned, not {type(handle).__name__}")
        if handle not in self.loaded:
            raise InvalidError(f"{handle} is not registered with this worker")
        return self.loaded[handle]

    def run(self, handle: Any, args: Any, config: CallConfig | None) -> Outcome:
        loaded, args = self._find(handle), task_args(args)
        return Outcome._make(self.chip.run(loaded, _tensors(args, handle._directions), args._scalars, config))

    def submit(self, handle: Any, args: Any, config: CallConfig | None) -> RunHandle:
        loaded, args = self._find(handle), task_args(args)
        run = self.chip.submit(loaded, _tensors(args, handle._directions), args._scalars, config)
        return RunHandle(run, lambda: Outcome._make(run.finish()), self.chip.cancel)

    def close(self) -> None:
        self.loaded.clear()

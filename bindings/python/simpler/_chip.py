"""The engine of a worker at level 2."""

import contextlib
import math
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

from . import _native, _pending
from ._placeholders import Placeholders
from .args import ArgDirection, TaskArgs, TensorArgType, name_argument, task_args
from .code import ChipCallable
from .config import CallConfig
from .errors import Error, InvalidError
from .handles import CallableHandle, Outcome, RunHandle
from .tensors import Buffer, DataType, Tensor, describe

_DIRECTIONS: dict[TensorArgType | None, ArgDirection] = {
    TensorArgType.INPUT: ArgDirection.IN,
    TensorArgType.OUTPUT: ArgDirection.OUT,
    TensorArgType.OUTPUT_EXISTING: ArgDirection.OUT,
}


class _Tensor(NamedTuple):
    """A tensor of a run, as the native module takes it."""

    memory: object
    dtype: DataType
    shape: tuple[int, ...]
    direction: ArgDirection
    label: str

    @property
    def is_array(self) -> bool:
        return not isinstance(self.memory, _native.DeviceMemory)


def _memory(tensor: Tensor) -> object:
    if not isinstance(tensor.source, Buffer):
        return tensor.source
    memory = tensor.source._open()
    if isinstance(memory, _native.SharedMemory):
        return tensor.buffer
    if tensor.offset:
        raise InvalidError("a tensor in a device buffer must start at its first byte")
    return memory


def _tensors(args: TaskArgs, signature: Sequence[ArgDirection]) -> list[_Tensor]:
    tensors: list[_Tensor] = []
    for index, given in enumerate(args._tensors):
        if index < len(signature):
            direction = signature[index]
        else:
            direction = _DIRECTIONS.get(args._tags[index], ArgDirection.INOUT)
        label = args._label(index)
        try:
            if isinstance(given, Tensor):
                if not isinstance(given.source, Buffer):
                    describe(given.source)  # Refuses an array of objects, whatever it is passed off as.
                tensors.append(_Tensor(_memory(given), given.dtype, given.shapes, direction, label))
            else:
                dtype, shape = describe(given)
                tensors.append(_Tensor(given, dtype, shape, direction, label))
        except (InvalidError, TypeError) as error:
            raise name_argument(error, index, label) from None
    return tensors


def _await_writers(tensors: list[_Tensor]) -> tuple[int, Error] | None:
    """Delivers the runs that write any of the arrays. Gives an input that a failed one should have written."""
    failed = None
    for index, tensor in enumerate(tensors):
        if tensor.is_array:
            error = _pending.await_writers(tensor.memory, reads=tensor.direction != ArgDirection.OUT)
            if error and not failed:
                failed = index, error
    return failed


def _file_writes(
    tensors: list[_Tensor], writes: _pending.Writes, placeholders: Placeholders | None, timing_only: bool
) -> None:
    """Adds the arrays that the run writes to `writes`, and to any `placeholders` those that it does not read."""
    arrays = [it for it in tensors if it.is_array]
    read = _pending.Writes()
    if placeholders is not None and any(it.direction == ArgDirection.OUT for it in arrays):
        for tensor in arrays:
            if tensor.direction != ArgDirection.OUT:
                read.add(tensor.memory)
    for array, dtype, shape, direction, _ in arrays:
        placeholder = None
        is_kept = not (timing_only and _native.is_bulk(dtype, math.prod(shape) * DataType(dtype).size))
        if placeholders is not None and direction == ArgDirection.OUT and is_kept and not read.touches(array):
            with contextlib.suppress(InvalidError):  # The run refuses it, and names the argument.
                placeholder = placeholders.add(array, DataType(dtype).size)
        if direction != ArgDirection.IN:
            writes.add(array, placeholder)


def _deliver(runs: list[RunHandle]) -> None:
    for run in runs:
        run._settle(None)


class ChipEngine:
    def __init__(self, platform: str, settings: dict[str, Any]) -> None:
        self.chip = _native.Chip(platform, settings)
        self.loaded: dict[CallableHandle, _native.Loaded] = {}
        self._timing_only = bool(settings.get("timing_only"))
        self._submitted: list[RunHandle] = []
        self._lock = threading.RLock()

    def native(self) -> _native.Chip:
        return self.chip

    def load(self, handle: CallableHandle) -> None:
        assert isinstance(handle._target, ChipCallable)
        self.loaded[handle] = self.chip.register(handle._target._files())

    def _find(self, handle: Any) -> _native.Loaded:
        if not isinstance(handle, CallableHandle):
            raise TypeError(f"a run at level 2 takes what Worker.register returned, not {type(handle).__name__}")
        if handle not in self.loaded:
            raise InvalidError(f"{handle} is not registered with this worker")
        return self.loaded[handle]

    def _undelivered(self) -> list[RunHandle]:
        return [it for it in self._submitted if it._finish]

    def _overtake(self) -> list[RunHandle]:
        """The runs whose outputs have not arrived, now that a later run or copy follows them."""
        runs = self._undelivered()
        for run in runs:
            run._overtake()
        return runs

    def run(self, handle: Any, args: Any, config: CallConfig | None) -> Any:
        if not _pending.is_empty() or self._undelivered():
            return self.submit(handle, args, config, may_be_refilled=False).wait()
        loaded = self._find(handle)
        args = task_args(args)
        tensors = _tensors(args, handle._signature.directions)
        return Outcome._of(self.chip.run(loaded, tensors, handle._signature.scalars(args), config))

    def submit(self, handle: Any, args: Any, config: CallConfig | None, may_be_refilled: bool = True) -> RunHandle:
        loaded = self._find(handle)
        args = task_args(args)
        tensors = _tensors(args, handle._signature.directions)
        scalars = handle._signature.scalars(args)
        self._overtake()
        failed = None if _pending.is_empty() else _await_writers(tensors)
        earlier = self._undelivered()
        writes = _pending.Writes(failed[1] if failed else None)
        placeholders = Placeholders()
        try:
            _file_writes(tensors, writes, placeholders if may_be_refilled else None, self._timing_only)
            failed_input = failed and (failed[0], _pending.explain(failed[1]))
            run = self.chip.submit(loaded, tensors, scalars, config, failed_input)
        except BaseException:
            placeholders.restore()
            raise

        def finish() -> Outcome:
            _deliver(earlier)
            return Outcome._of(run.finish())

        submitted = RunHandle(run, finish, self.chip.cancel, placeholders)
        _pending.add(submitted, writes)
        with self._lock:
            self._submitted = [*self._undelivered(), submitted]
        return submitted

    def copy(self, memory: _native.DeviceMemory, offset: int, array: object, dtype: DataType, to_device: bool) -> None:
        _deliver(self._overtake())
        if error := _pending.await_writers(array, reads=to_device):
            raise Error(f"the array is the output of an earlier run, which failed: {_pending.explain(error)}")
        self.chip.copy(memory, offset, array, dtype, to_device)
        if not to_device:
            _pending.overwritten(array)

    def close(self) -> None:
        self.loaded.clear()
        self._submitted = []
        self.chip.close()

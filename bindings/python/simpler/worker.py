"""The `Worker`: a handle on one chip, or on several."""

import atexit
import os
import sys
import threading
import warnings
import weakref
from collections.abc import Callable, Sequence
from typing import Any, Self

from . import _native
from ._chip import ChipEngine
from ._sharing import create_buffer
from .args import TaskArgs, checked_label
from .code import DEFAULT_RUNTIME, ChipCallable, Sources
from .config import CallConfig
from .errors import InvalidError
from .handles import CallableHandle, RunHandle
from .orchestrator import NodeEngine
from .profiling import Observer, Profile, levels_of
from .tensors import Buffer, DataType, DeviceTensor, Tensor, describe, lengths, maker_of_like

__all__ = ["CallableHandle", "RunHandle", "Worker"]

_open: weakref.WeakSet["Worker"] = weakref.WeakSet()
os.register_at_fork(after_in_child=_open.clear)


@atexit.register
def _close_all() -> None:
    for worker in list(_open):
        worker.close()


def _choose_platform(device: int | None) -> str:
    """The platform of NPU `device`. With none named it is that of NPU 0, or else the simulator. It says which."""
    platform, notice = _native.choose_platform(device, as_flag=False)
    if _native.is_simulated(platform):
        warnings.warn(f'{notice}; give platform="{platform}" to ask for that', stacklevel=3)
    else:
        print(f"simpler: {notice}", file=sys.stderr)
    return platform


def _size(nbytes: int) -> int:
    if not 0 <= nbytes < 1 << 63:
        raise InvalidError(f"a buffer cannot have {nbytes} bytes")
    return nbytes


def _checked(config: CallConfig | None) -> CallConfig | None:
    if config is not None and not isinstance(config, CallConfig):
        raise TypeError(f"config must be a CallConfig, not {type(config).__name__}")
    return config


class Worker:
    """Runs callables on one chip (level 2), or graphs of them on several chips and host threads (level 3).

    It may be shared between threads. A failed run never spoils it.

    `settings` are `sim_clock`, `sim_seed`, `timing_only`, `sanitize`, `in_process`, `clusters`,
    `serial_orchestration`, `loose_order`, and in seconds `scheduler_timeout`, `op_timeout` and `stream_timeout`.
    """

    def __init__(
        self,
        level: int = 2,
        *,
        platform: str = "auto",
        runtime: str = DEFAULT_RUNTIME,
        device_id: int | None = None,
        device_ids: Sequence[int] | str = (),
        num_sub_workers: int = 1,
        enable_sdma: bool = False,
        heap_ring_size: int | None = None,
        **settings: Any,
    ) -> None:
        if level not in (2, 3):
            raise InvalidError(f"level is {level!r}, but must be 2 for one chip or 3 for several")
        if device_ids if level == 2 else device_id is not None:
            raise InvalidError("level 2 takes device_id, and level 3 takes device_ids")
        if enable_sdma:
            raise InvalidError("enable_sdma is not supported")
        if isinstance(device_ids, str):
            device_ids = _native.devices(device_ids)
        self.level = int(level)
        self.runtime = runtime
        self.device_ids = [device_id or 0] if level == 2 else list(device_ids)
        if min(*self.device_ids, num_sub_workers, 0) < 0:
            raise InvalidError("a device id or num_sub_workers is negative")
        named = self.device_ids[0] if device_ids else device_id
        self.timing_only = bool(settings.get("timing_only"))
        self.sanitize = bool(settings.get("sanitize", _native.sanitizes_by_default()))
        if (self.timing_only or self.sanitize) and platform == "auto":
            platform = "a2a3sim"
        self.platform = _choose_platform(named) if platform == "auto" else platform
        self._settings = {"runtime": runtime, "device_id": device_id or 0, "sanitize": self.sanitize, **settings}
        self._sub_workers = num_sub_workers
        self._engine: ChipEngine | NodeEngine | None = None
        self._is_closed = False
        self._handles: list[CallableHandle] = []
        self._runs: list[RunHandle] = []
        self._observer: Observer | None = None
        self._lock = threading.RLock()

    def __enter__(self) -> Self:
        self.init()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        for run in self._runs if kind is KeyboardInterrupt else ():
            run._give_up()
        self.close()

    def init(self, prewarm_config: CallConfig | None = None) -> None:
        """Opens the devices, and loads what has been registered. The first call that needs them does so too."""
        if prewarm_config is not None:
            prewarm_config.validate()
        self._ready()

    def _ready(self) -> ChipEngine | NodeEngine:
        with self._lock:
            if self._is_closed:
                raise InvalidError("the worker has been closed")
            if self._engine is None:
                engine = (
                    ChipEngine(self.platform, self._settings)
                    if self.level == 2
                    else NodeEngine(self.platform, self._settings, self.device_ids, self._sub_workers)
                )
                try:
                    for handle in self._handles:
                        engine.load(handle)
                except BaseException:
                    engine.close()
                    raise
                self._engine = engine
                _open.add(self)
            return self._engine

    def close(self) -> None:
        """Waits for the runs that were submitted, and gives up the devices and their buffers for good."""
        with self._lock:
            engine, self._engine = self._engine, None
            runs, self._runs = self._runs, []
            self._is_closed = True
        try:
            for run in runs if self in _open else ():
                run._settle(None)
                run._placeholders.restore()
                if run._error and not run._was_awaited:
                    warnings.warn(f"a run failed, and nobody waited for it: {run._error}", stacklevel=2)
        finally:
            if engine:
                engine.close()

    def register(self, target: Sources | ChipCallable | Callable[[TaskArgs], object]) -> CallableHandle:
        """Takes code for a chip, which it compiles if need be, or at level 3 a Python function for `submit_sub`."""
        if isinstance(target, Sources):
            target = target.compile(self.platform, self.runtime, sanitize=self.sanitize)
        if not isinstance(target, ChipCallable) and not (self.level == 3 and callable(target)):
            raise TypeError(f"a worker of level {self.level} cannot register a {type(target).__name__}")
        handle = CallableHandle(target)
        with self._lock:
            if self._engine or self._is_closed:
                self._ready().load(handle)
            self._handles.append(handle)
        return handle

    def unregister(self, handle: CallableHandle) -> None:
        """Forgets a callable. Runs that have been submitted are not affected."""
        with self._lock:
            if handle not in self._handles:
                raise InvalidError(f"{handle!r} is not registered with this worker")
            self._handles.remove(handle)
            if self._engine:
                del self._engine.loaded[handle]

    def run(self, callable: Any, args: Any = None, config: CallConfig | None = None) -> Any:
        """Runs to the end without the GIL, fills the outputs, and writes any artifacts. Ctrl-C cancels it.

        At level 2 it takes a handle with a `TaskArgs` or a list of arrays and scalars, and gives an `Outcome`.
        At level 3 it calls `callable(orchestrator, args, config)`, and gives an `Outcome` for each run on a chip.
        """
        if observer := self._observer:
            with observer._step():
                return self._ready().run(callable, args, _checked(config))
        return (self._engine or self._ready()).run(callable, args, _checked(config))

    def submit(self, callable: Any, args: Any = None, config: CallConfig | None = None) -> RunHandle:
        """Like `run`, but returns once the inputs have been read.

        It first waits for any submitted run that writes one of its arrays, and while two others have not ended.
        """
        if observer := self._observer:
            with observer._step():
                return self._submit(callable, args, config)
        return self._submit(callable, args, config)

    def _submit(self, callable: Any, args: Any, config: CallConfig | None) -> RunHandle:
        run = self._ready().submit(callable, args, _checked(config))
        for earlier in self._runs:
            earlier.done()
        with self._lock:
            self._runs = [it for it in self._runs if it._finish or (it._error and not it._was_awaited)] + [run]
        return run

    def profile(
        self,
        folder: str | os.PathLike[str] | None = None,
        *,
        steps: range | None = None,
        first_step: int = 0,
        **diagnostics: int,
    ) -> Profile:
        """Records the runs of a `with` block with their log, and then writes a trace and a report that compare them.

        Each `run` or `submit` is a step, and they are numbered from `first_step`. `steps` records only those.
        With no `folder` it makes one under `outputs/`. `diagnostics` are fields of `CallConfig`, such as
        `enable_pmu=2`, and change what is recorded: by default the timeline, the graph and the scopes.
        """
        return Profile(self, folder, levels_of(diagnostics), first_step=first_step, steps=steps)

    def _native_worker(self) -> _native.Chip | _native.Node:
        return self._ready().native()

    def _await_runs(self, cancel: bool) -> None:
        """Waits, where Ctrl-C is heard, until the submitted runs have ended."""
        for run in self._runs:
            if cancel and not run._await_end(0):
                run._give_up()
            run._await_end(None)

    def create_buffer(self, nbytes: int) -> Buffer:
        """Host memory that the chips' processes share, so that level-3 tasks write it in place."""
        return create_buffer(_size(nbytes))

    def make_tensor_arg(self, array: Any, shapes: Sequence[int], dtype: DataType | int) -> Tensor:
        """The bytes of `array`, as a tensor of another shape or type."""
        return Tensor(array, DataType(dtype), lengths(shapes))

    def _chip(self) -> ChipEngine:
        engine = self._ready()
        if not isinstance(engine, ChipEngine):
            raise InvalidError("device buffers need a worker of level 2; use create_buffer")
        return engine

    def malloc(self, size: int) -> Buffer:
        """Device memory. Runs use it in place, so it keeps its contents between them."""
        return Buffer(self._chip().chip.allocate(_size(size)), size, weakref.ref(self))

    def upload(self, array: Any, label: str = "") -> DeviceTensor:
        """Copies an array to the device, after the runs submitted so far. Runs take the result and copy nothing."""
        if isinstance(array, DeviceTensor):
            raise InvalidError(f"{array} is on a device already")
        label = checked_label(label)
        dtype, shape = describe(array)
        size = _native.locate(array, False)[1]
        buffer = self.malloc(size)
        self.copy_to(buffer, array)
        return DeviceTensor(buffer, dtype, shape, label=label, _new_array=maker_of_like(array, size))

    def download(self, tensor: DeviceTensor) -> Any:
        """What `tensor` holds after the runs submitted so far, in a new array like the one that was uploaded."""
        if not isinstance(tensor, DeviceTensor):
            raise TypeError(f"download takes what upload returned, not {type(tensor).__name__}; see copy_from")
        array = tensor._new_array()
        self.copy_from(array, tensor.source)
        return array

    def free(self, buffer: Buffer | DeviceTensor) -> None:
        """Gives up a buffer or an uploaded tensor. Runs that have been submitted can still use it."""
        self._own(buffer).close()

    def copy_to(self, dst: Buffer | DeviceTensor, src: Any, offset: int = 0) -> None:
        """Copies all of an array or a host buffer to the device, after the runs submitted so far."""
        self._copy(dst, offset, src, to_device=True)

    def copy_from(self, dst: Any, src: Buffer | DeviceTensor, offset: int = 0) -> None:
        """Fills an array or a host buffer from the device, after the runs submitted so far."""
        self._copy(src, offset, dst, to_device=False)

    def _own(self, given: Buffer | DeviceTensor) -> Buffer:
        """The buffer, which must be open, and not on another worker's device."""
        buffer: Buffer = given.source if isinstance(given, DeviceTensor) else given
        buffer._open()
        if buffer._owner and (owner := buffer._owner()) is not self:
            ending = "" if owner and not owner._is_closed else ", which has been closed"
            raise InvalidError(f"the buffer is on the device of another worker{ending}")
        return buffer

    def _copy(self, device_side: Buffer | DeviceTensor, offset: int, array: Any, to_device: bool) -> None:
        buffer = self._own(device_side) if isinstance(device_side, Buffer | DeviceTensor) else None
        memory = buffer._open() if buffer else None
        if not buffer or not isinstance(memory, _native.DeviceMemory) or isinstance(array, DeviceTensor):
            raise InvalidError(
                "copy_to and copy_from take the target first, and just one side must be from malloc or upload"
            )
        if isinstance(array, Buffer):
            # Its bytes have no type, unless the other side gives them one.
            array, dtype = array.buf, getattr(device_side, "dtype", DataType.UINT8)
        elif (dtype := describe(array)[0]) != getattr(device_side, "dtype", dtype):
            raise InvalidError(f"the array is {dtype.name}, but the other side is {device_side}")
        size = _native.locate(array, not to_device)[1]
        if offset < 0 or offset + size > buffer.nbytes:
            raise InvalidError(f"cannot copy {size} bytes at {offset} of a device buffer of {buffer.nbytes} bytes")
        self._chip().copy(memory, offset, array, dtype, to_device)

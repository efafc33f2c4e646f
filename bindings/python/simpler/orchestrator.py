"""Level 3: the graph that a Python function builds, and the engine that runs it."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from . import _native, _pending
from ._placeholders import Placeholders
from ._sharing import Sharing, create_buffer, read_only
from .args import TAGS, ArgDirection, TaskArgs, TensorArgType, checked_label, name_argument, task_args
from .code import ChipCallable
from .config import CallConfig
from .errors import InvalidError
from .handles import CallableHandle, Outcome, RunHandle
from .tensors import Buffer, DataType, Tensor, lengths


class _View(NamedTuple):
    """A tensor of a task, as the native module takes it."""

    memory: _native.SharedMemory
    offset: int
    dtype: DataType
    shape: tuple[int, ...]
    tag: TensorArgType
    failure: str | None
    """The error of a failed run that should have written it."""
    label: str


class _Member(NamedTuple):
    """The arguments of one member of a task, in host buffers."""

    args: TaskArgs
    views: list[_View]


class _Label(NamedTuple):
    addresses: range
    text: str
    array: object
    """Keeps another array from getting those addresses."""


def _addresses(array: Any) -> range:
    if isinstance(array, Tensor):
        array = array.buffer if isinstance(array.source, Buffer) else array.source
    return _pending.addresses_of(array)


def _tag_at(args: TaskArgs, index: int, handle: CallableHandle) -> TensorArgType:
    """How a task uses a tensor, by its tag and its place in the signature."""
    given = args._tags[index]
    directions = handle._signature.directions
    declared = directions[index] if index < len(directions) else None
    if given is None:
        return TAGS[ArgDirection.INOUT if declared is None else declared]
    if given == TensorArgType.INPUT and declared in (ArgDirection.OUT, ArgDirection.INOUT):
        raise InvalidError(f"it is tagged INPUT, but the signature declares {declared.name}, so a write would be lost")
    if given in (TensorArgType.OUTPUT, TensorArgType.OUTPUT_EXISTING) and declared not in (None, ArgDirection.OUT):
        return TensorArgType.INOUT  # The chip reads it too.
    return given


class Orchestrator:
    """What an orchestration function submits its tasks to. A task starts once those that it depends on have ended."""

    def __init__(self, engine: "NodeEngine", graph: _native.Graph) -> None:
        self._engine = engine
        self._graph = graph
        self._sharing = Sharing(graph, engine)
        self._labels: list[_Label] = []

    def label(self, array: Any, label: str) -> None:
        """Labels `array`, and each part of it, in the tasks that follow. A label in a task's `TaskArgs` comes first."""
        self._labels.append(_Label(_addresses(array), checked_label(label), array))

    def _label_of(self, args: TaskArgs, index: int) -> str:
        if (label := args._label(index)) or not self._labels:
            return label
        part = _addresses(args._tensors[index])
        wholes = (it for it in reversed(self._labels) if part.start in it.addresses and part.stop <= it.addresses.stop)
        return next((it.text for it in wholes), "")

    def submit_next_level(
        self, callable_handle: CallableHandle, args: Any, config: CallConfig | None = None, *, worker: int
    ) -> None:
        """Submits a run to the chip at place `worker` in `device_ids`."""
        self.submit_next_level_group(callable_handle, [args], config, workers=[worker])

    def submit_next_level_group(
        self,
        callable_handle: CallableHandle,
        args_list: Sequence[Any],
        config: CallConfig | None = None,
        *,
        workers: Sequence[int],
    ) -> None:
        """Submits one task with a run on each of several chips. They start together."""
        routine = self._engine.find(callable_handle)
        if routine is None:
            raise InvalidError(f"{callable_handle} is a Python function; use submit_sub")
        if len(args_list) != len(workers) or min(workers, default=0) < 0:
            raise InvalidError(f"workers is {list(workers)}, but must name a chip for each of {len(args_list)} runs")
        members = self._share_all(args_list, callable_handle)
        ranked = [(rank, it.views, it.args._scalars) for rank, it in zip(workers, members, strict=True)]
        self._graph.submit(routine, ranked, config)

    def submit_sub(self, callable_handle: CallableHandle, args: Any = None) -> None:
        """Submits a call of a registered Python function. It gets a `TaskArgs`, on a thread of this process."""
        self.submit_sub_group(callable_handle, [args])

    def submit_sub_group(self, callable_handle: CallableHandle, args_list: Sequence[Any]) -> None:
        """Submits one task that calls the function for each of `args_list`. The calls may wait for each other."""
        self._engine.find(callable_handle)
        function = callable_handle._target
        if isinstance(function, ChipCallable):
            raise InvalidError(f"{callable_handle} is for a chip; use submit_next_level")
        members = self._share_all(args_list, callable_handle)
        for member in members:
            for index, view in enumerate(member.views):
                if view.tag == TensorArgType.INPUT:
                    member.args._tensors[index] = read_only(member.args._tensors[index])
        views = [it.views for it in members]
        engine = self._engine

        def call(at: int) -> None:
            token = _pending.calling_engine.set(engine)
            try:
                function(members[at].args)
            finally:
                _pending.calling_engine.reset(token)

        self._graph.submit_sub(callable_handle.name, call, views)

    def alloc(self, shape: Sequence[int], dtype: DataType) -> Buffer:
        """A host buffer of the size of that tensor, for values that pass between tasks."""
        return create_buffer(Tensor(None, DataType(dtype), lengths(shape)).nbytes)

    @contextlib.contextmanager
    def scope(self) -> Iterator["Orchestrator"]:
        """Does nothing, since a buffer is freed as soon as nothing uses it."""
        yield self

    def _share_all(self, args_list: Sequence[Any], handle: CallableHandle) -> list[_Member]:
        members = [task_args(it) for it in args_list]
        # First, so that an input which the same task writes is not copied.
        for args in members:
            for index in range(args.tensor_count()):
                with contextlib.suppress(InvalidError, TypeError):  # `_share` names the argument.
                    if _tag_at(args, index, handle) != TensorArgType.INPUT:
                        self._sharing.expect_write(args.tensor(index))
        return [self._share(it, handle) for it in members]

    def _share(self, args: TaskArgs, handle: CallableHandle) -> _Member:
        shared = TaskArgs()
        shared._scalars = handle._signature.scalars(args)
        shared._numbers = args._numbers.copy()
        views = []
        is_only_timed = self._engine.timing_only and isinstance(handle._target, ChipCallable)
        for index in range(args.tensor_count()):
            label = ""
            try:
                label = self._label_of(args, index)
                tag = _tag_at(args, index, handle)
                tensor, failure = self._sharing.share(args.tensor(index), tag, is_only_timed)
            except (InvalidError, TypeError) as error:
                raise name_argument(error, index, label) from None
            shared.add_tensor(tensor, tag)
            cause = None if failure is None else _pending.explain(failure)
            views.append(_View(tensor.source._open(), tensor.offset, tensor.dtype, tensor.shapes, tag, cause, label))
        return _Member(shared, views)


class NodeEngine:
    def __init__(self, platform: str, settings: dict[str, Any], devices: Sequence[int], sub_workers: int) -> None:
        self._start = functools.partial(_native.Node, platform, settings, devices, sub_workers)
        self._node: _native.Node | None = self._start()
        self.timing_only = bool(settings.get("timing_only"))
        self._is_closed = False
        self._lock = threading.RLock()
        # The last two runs.
        self._recent: list[RunHandle] = []
        self.loaded: dict[CallableHandle, _native.Routine | None] = {}

    def load(self, handle: CallableHandle) -> None:
        target = handle._target
        self.loaded[handle] = _native.Routine(target._files()) if isinstance(target, ChipCallable) else None

    def find(self, handle: CallableHandle) -> _native.Routine | None:
        if not isinstance(handle, CallableHandle) or handle not in self.loaded:
            raise InvalidError(f"{handle!r} is not what this worker's `register` returned, or has been unregistered")
        return self.loaded[handle]

    def run(self, orchestrate: Any, args: Any, config: CallConfig | None) -> Any:
        try:
            return self.submit(orchestrate, args, config).wait()
        except KeyboardInterrupt:
            self._stop()
            raise

    def submit(self, orchestrate: Callable[..., object], args: Any, config: CallConfig | None) -> RunHandle:
        if not callable(orchestrate):
            raise TypeError(f"a run at level 3 takes a function (orch, args, config), not {type(orchestrate).__name__}")
        config = config or CallConfig()
        config.validate()
        for earlier in self._recent:
            earlier._overtake()
        # Here, where Ctrl-C is heard, rather than in `graph`.
        for earlier in self._recent[:-1]:
            earlier._settle(None)
        graph = self._graph()
        orchestrator = Orchestrator(self, graph)
        sharing = orchestrator._sharing
        try:
            orchestrate(orchestrator, args, config)
            sharing.finish()
        except BaseException as error:
            graph.abandon()
            sharing.placeholders.restore()
            if isinstance(error, Exception) and not self._is_closed:
                # An empty run ends once the tasks that had started have.
                empty = self._graph().finish()
                RunHandle(empty, empty.finish, self._stop, Placeholders())._settle(None)
            else:
                self._stop()
            raise
        return self._finish(graph, sharing)

    def _finish(self, graph: _native.Graph, sharing: Sharing) -> RunHandle:
        # Once the graph is finished, another thread may build the next run, which must find these outputs filed.
        with self._lock:
            run = graph.finish()
            before = self._recent[-1:]

            def finish() -> list[Outcome]:
                for earlier in before:
                    earlier._settle(None)
                return list(map(Outcome._of, run.finish()))

            handle = RunHandle(run, finish, self._stop, sharing.placeholders)
            _pending.add(handle, sharing.writes)
            self._recent = [*before, handle]
        return handle

    def native(self) -> _native.Node:
        """The chips' processes, which are started anew if they have been stopped."""
        with self._lock:
            if self._is_closed:
                raise InvalidError("the worker has been closed")
            self._node = self._node or self._start()
            return self._node

    def _graph(self) -> _native.Graph:
        graph = self.native().graph()
        with self._lock:  # Until the run before has been filed.
            return graph

    def _stop(self) -> None:
        """Ends the chips' processes, and so every run. The next run starts new ones."""
        with self._lock:
            node, self._node = self._node, None
        if node:
            node.close()

    def close(self) -> None:
        self._is_closed = True
        self.loaded.clear()
        self._stop()

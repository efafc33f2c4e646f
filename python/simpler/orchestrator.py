"""Level 3: the graph that a Python function builds, and the engine that runs it."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from . import _native
from ._sharing import Mirrors, create_buffer
from .args import TAGS, ArgDirection, TaskArgs, TensorArgType, task_args
from .code import ChipCallable
from .config import CallConfig
from .errors import InvalidError
from .handles import CallableHandle, Outcome, RunHandle
from .tensors import Buffer, DataType, Tensor, lengths

_View = tuple[_native.SharedMemory, int, int, tuple[int, ...], int]


class Orchestrator:
    """What an orchestration function submits its tasks to. A task starts once those that it depends on have ended."""

    def __init__(self, engine: "NodeEngine", graph: _native.Graph) -> None:
        self._engine, self._graph, self._mirrors = engine, graph, Mirrors()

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
        members = [self._share(it, callable_handle) for it in args_list]
        ranked = [(rank, _views(it), it._scalars) for rank, it in zip(workers, members, strict=True)]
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
        members = [self._share(it, callable_handle) for it in args_list]
        self._graph.submit_sub(callable_handle.name, lambda at: function(members[at]), list(map(_views, members)))

    def alloc(self, shape: Sequence[int], dtype: DataType) -> Buffer:
        """A host buffer of the size of that tensor, for values that pass between tasks."""
        return create_buffer(Tensor(None, DataType(dtype), lengths(shape)).nbytes)

    @contextlib.contextmanager
    def scope(self) -> Iterator["Orchestrator"]:
        """Does nothing, since a buffer is freed as soon as nothing uses it."""
        yield self

    def _share(self, given: Any, handle: CallableHandle) -> TaskArgs:
        """The same arguments in host buffers, each with a tag."""
        args, shared = task_args(given), TaskArgs()
        for index, tag in enumerate(args._tags):
            if tag is None:
                direction = handle._directions[index] if index < len(handle._directions) else ArgDirection.INOUT
                tag = TAGS[direction]
            try:
                tensor, writes = args.tensor(index), tag != TensorArgType.INPUT
                found = self._mirrors.find(tensor, writes)
                if found is None:
                    self._engine.settle_copies()
                    found = self._mirrors.add(tensor, writes)
                _ = found.buffer
            except (InvalidError, TypeError) as error:
                raise type(error)(f"tensor argument {index}: {error}") from None
            shared.add_tensor(found, tag)
        shared._scalars = args._scalars.copy()
        return shared


def _views(args: TaskArgs) -> list[_View]:
    tagged = zip(args._tensors, args._tags, strict=True)
    return [(it.source._open(), it.offset, it.dtype, it.shapes, tag or 0) for it, tag in tagged]


class NodeEngine:
    def __init__(self, platform: str, settings: dict[str, Any], devices: Sequence[int], sub_workers: int) -> None:
        self._start = functools.partial(_native.Node, platform, settings, devices, sub_workers)
        self._node: _native.Node | None = self._start()
        # The last two runs, each with whether it has arrays to copy back.
        self._recent: list[tuple[RunHandle, bool]] = []
        self.loaded: dict[CallableHandle, _native.Routine | None] = {}

    def load(self, handle: CallableHandle) -> None:
        target = handle._target
        self.loaded[handle] = _native.Routine(target._files()) if isinstance(target, ChipCallable) else None

    def find(self, handle: CallableHandle) -> _native.Routine | None:
        if not isinstance(handle, CallableHandle) or handle not in self.loaded:
            raise InvalidError(f"{handle!r} is not what this worker's `register` returned, or has been unregistered")
        return self.loaded[handle]

    def settle_copies(self) -> None:
        """Waits until earlier runs have written their arrays, which the next may read."""
        for run, has_copies in self._recent:
            if has_copies:
                run._settle(None)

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
        # Here, where Ctrl-C is heard, rather than in `graph`.
        for earlier, _ in self._recent[:-1]:
            earlier._settle(None)
        graph = self._graph()
        orchestrator = Orchestrator(self, graph)
        try:
            orchestrate(orchestrator, args, config)
        except BaseException as error:
            graph.abandon()
            if isinstance(error, Exception):
                # An empty run ends once the tasks that had started have.
                empty = self._graph().finish()
                RunHandle(empty, empty.finish, self._stop)._settle(None)
            else:
                self._stop()
            raise
        run, mirrors = graph.finish(), orchestrator._mirrors

        def finish() -> list[Outcome]:
            outcomes = run.finish()
            mirrors.copy_back()
            return list(map(Outcome._make, outcomes))

        handle = RunHandle(run, finish, self._stop)
        self._recent = [*self._recent[-1:], (handle, bool(mirrors))]
        return handle

    def _graph(self) -> _native.Graph:
        node = self._node = self._node or self._start()
        return node.graph()

    def _stop(self) -> None:
        """Ends the chips' processes, and so every run. The next run starts new ones."""
        self._node = None

    def close(self) -> None:
        self.loaded.clear()
        self._stop()

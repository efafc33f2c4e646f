"""Tests that declare their sources and cases, make their inputs, and compute what the outputs must be."""

import contextlib
import functools
import inspect
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import IntEnum
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from simpler import CallConfig, ChipCallable, CompileError, Error, Orchestrator, Outcome, Tensor, Worker, _native

from . import arguments, capture, declaration, script
from .arguments import CallableNamespace, Scalar, TaskArgsBuilder, TensorArg
from .golden import Golden
from .options import Options

__all__ = [
    "CallableNamespace",
    "Scalar",
    "SceneTestCase",
    "SceneTestLevel",
    "TaskArgsBuilder",
    "TensorArg",
    "scene_level",
    "scene_test",
]

_T = TypeVar("_T")
Case = Mapping[str, Any]


class SceneTestLevel(IntEnum):
    CHIP = 2
    NODE = 3


def scene_level(level: int) -> Callable[[_T], _T]:
    """Marks a test with its level, for `--level`."""
    if level not in (2, 3):
        raise ValueError(f"a scene's level is {level!r}, but must be 2 or 3")

    def mark(test: Any) -> Any:
        test._st_level = SceneTestLevel(level)
        return test

    return mark


def scene_test(level: int, runtime: str) -> Callable[[_T], _T]:
    """Checks a `SceneTestCase`, and says where it runs. Its paths are from its own file's folder."""

    def declare(scene: Any) -> Any:
        declaration.check_cases(scene.__name__, getattr(scene, "CASES", ()))
        if getattr(scene, "CALLABLE", None):
            scene.CALLABLE = declaration.anchored(f"{scene.__name__}.CALLABLE", scene.CALLABLE, _folder(scene))
        scene._st_runtime = runtime
        return scene_level(level)(scene)

    return declare


def _folder(scene: type) -> Path:
    return Path(inspect.getfile(scene)).absolute().parent


def _is_bulk(array: Any) -> bool:
    tensor = Tensor.of(array)
    return _native.is_bulk(tensor.dtype, tensor.nbytes)


def _describe_time(ran: Outcome | list[Outcome]) -> str:
    outcomes = ran if isinstance(ran, list) else [ran]
    counts = [(it.kernel_tasks, 1e6 * (it.virtual_time or 0)) for it in outcomes]
    times = [f"{tasks:,} task{'s' * (tasks != 1)} in {micros:,.1f} us" for tasks, micros in counts]
    listed = ", ".join(times[:8]) + (f" and {len(times) - 8} more runs" if len(times) > 8 else "")
    if not times:
        return ""
    clauses = [f": {listed} of virtual time"]
    bound = "up to " if len(times) > 1 else ""
    if share := max(it.cpu_time_share for it in outcomes):
        clauses.append(f"{bound}{share:.1%} of the kernels' time is this machine's CPU time")
    if share := max(it.guessed_share for it in outcomes):
        clauses.append(f"{bound}{share:.1%} of the kernels' time rests on guessed prices")
    if outcomes[0].is_uncalibrated:
        clauses.append("the model is not calibrated for this chip")
    return "; ".join(clauses)


class SceneTestCase:
    """The base of a scene. `generate_args` and `compute_golden` are the subclass's to write."""

    CALLABLE: ClassVar[dict[str, Any]] = {}
    CASES: ClassVar[Sequence[Case]] = ()
    RTOL: float = 1e-5
    ATOL: float = 1e-5
    SKIP_GOLDEN = False
    RUNTIME_ENV: ClassVar[Mapping[str, object]] = {}
    """Environment variables for the life of its worker."""

    timing_only = False
    """Whether the case is only being timed, so that `generate_args` need not fill its weights."""

    _st_level: ClassVar[SceneTestLevel]
    _st_runtime: ClassVar[str]

    def generate_args(self, params: Any) -> TaskArgsBuilder:
        """Makes the arguments of the case that has these `params`."""
        raise NotImplementedError(f"{type(self).__name__} has no generate_args")

    def compute_golden(self, args: TaskArgsBuilder, params: Any) -> None:
        """Does to a copy of the arguments, in place, what the run must do."""
        raise NotImplementedError(f"{type(self).__name__} has no compute_golden")

    def compare_outputs(
        self, test_args: TaskArgsBuilder, golden_args: TaskArgsBuilder, output_names: Sequence[str], params: Any
    ) -> None:
        """Checks the outputs to within `RTOL` and `ATOL`."""
        __tracebackhide__ = True
        arguments.compare(test_args, golden_args, output_names, self.RTOL, self.ATOL)

    def test_run(self, st_platform: str, st_worker: Worker, request: Any) -> None:
        """Runs each case that the flags leave."""
        __tracebackhide__ = True
        options = Options.read(request.config.option)

        def tell(folder: Path) -> None:
            request.node.user_properties.append(("simpler_output", str(folder)))

        try:
            with self._registered(st_worker) as code:
                for case in self._matching_cases(st_platform, request):
                    time = self._run_case(st_worker, code, case, options, tell)
                    if not self._is_checked(case, options):
                        note = f"{type(self).__name__}::{case['name']} was not checked{time}"
                        request.node.user_properties.append(("simpler_note", note))
        except Error as error:
            if not isinstance(error, CompileError) and not error.findings:
                raise
            # The message says where, and this package's frames would only bury that.
            raise error.with_traceback(None) from None

    run_module = staticmethod(script.run_module)

    @classmethod
    def compile_chip_callable(cls, platform: str) -> ChipCallable:
        return declaration.sources(cls.CALLABLE, cls.__name__).compile(platform, cls._st_runtime)

    def build_callable(self, platform: str) -> Any:
        """Its compiled code: a `ChipCallable`, or at level 3 each of those and its signature by name."""
        if self._st_level == 2:
            return self.compile_chip_callable(platform)
        built: dict[str, Any] = {}
        for entry in self.CALLABLE["callables"]:
            if "callable" not in entry:
                sources = declaration.sources(entry, entry["name"])
                built[entry["name"]] = sources.compile(platform, self._st_runtime)
                built[f"{entry['name']}_sig"] = sources.signature
        return built

    @classmethod
    @contextlib.contextmanager
    def _worker(cls, platform: str, options: Options) -> Iterator[Worker]:
        """A worker with as many chips and threads as the cases to be run need."""
        configs = [case.get("config", {}) for case in options.cases_of(cls, platform)]
        # A case may use an IN tensor as scratch, since it fails if its golden counts on that write.
        where: dict[str, Any] = {"device_id": options.devices[0], "_has_scratch_inputs": True}
        if cls._st_level == 3:
            chips = max((it.get("device_count", 1) for it in configs), default=1)
            threads = max((it.get("num_sub_workers", 0) for it in configs), default=0)
            where = {"device_ids": options.take_devices(chips, platform), "num_sub_workers": threads}
        where |= options.worker_settings
        with cls._environment(), Worker(cls._st_level, platform=platform, runtime=cls._st_runtime, **where) as worker:
            yield worker

    @classmethod
    @contextlib.contextmanager
    def _environment(cls) -> Iterator[None]:
        before = {name: os.environ[name] for name in cls.RUNTIME_ENV if name in os.environ}
        for name, value in cls.RUNTIME_ENV.items():
            os.environ[name] = str(_folder(cls) / str(value) if name.endswith(("_DIR", "_PATH")) else value)
        try:
            yield
        finally:
            for name in cls.RUNTIME_ENV:
                os.environ.pop(name, None)
            os.environ.update(before)

    @contextlib.contextmanager
    def _registered(self, worker: Worker) -> Iterator[Any]:
        """Its handle, or at level 3 its `CallableNamespace`."""
        built = self.build_callable(worker.platform)
        if self._st_level == 2:
            built = {"": built}
        else:
            built |= {it["name"]: it["callable"] for it in self.CALLABLE["callables"] if "callable" in it}
        handles = {name: worker.register(it) for name, it in built.items() if not isinstance(it, Sequence)}
        yield handles[""] if self._st_level == 2 else CallableNamespace(built | handles)
        for handle in handles.values():
            worker.unregister(handle)

    def _run_case(self, worker: Worker, code: Any, case: Case, options: Options, tell: capture.Tell) -> str:
        """Gives the words to add about its time, if that is all that was asked for."""
        __tracebackhide__ = True
        self.timing_only = options.timing_only
        with contextlib.ExitStack() as stack:
            if options.diagnostics:
                label = f"{type(self).__name__}_{case['name']}"
                stack.enter_context(capture.capture(worker, label, options.diagnostics, tell, in_steps=False))
            try:
                outcome = self._run_rounds(worker, code, case, options, self._build_config(case.get("config", {})))
            except Exception as error:
                error.add_note(f"in case {type(self).__name__}::{case['name']}")
                raise
        return _describe_time(outcome) if options.timing_only else ""

    def _is_checked(self, case: Case, options: Options) -> bool:
        return not (options.skip_golden or options.timing_only or case.get("skip_golden", self.SKIP_GOLDEN))

    def _run_rounds(self, worker: Worker, code: Any, case: Case, options: Options, config: CallConfig) -> Any:
        """Gives what the last run did."""
        __tracebackhide__ = True
        params = case.get("params", {})
        given = self.generate_args(params)
        if not isinstance(given, TaskArgsBuilder):
            raise TypeError(f"generate_args must return a TaskArgsBuilder, not {type(given).__name__}")
        expected = returned = None
        if self._is_checked(case, options):
            expected = given.clone()
            returned = self.compute_golden(expected, params)  # type: ignore[func-returns-value]

        args: Any = given
        if self._st_level == 2:
            args, outputs = arguments.to_task_args(given, self.CALLABLE["orchestration"].get("signature", ()))
        else:
            outputs = given.tensor_names()
            code = functools.partial(self._orchestrate, code)

        has_own_comparison = type(self).compare_outputs is not SceneTestCase.compare_outputs
        golden = None if expected is None else Golden(given, expected, returned, outputs, has_own_comparison)
        arrays = [getattr(given, name) for name in outputs if options.rounds > 1]
        first = [(it, arguments.copy_of(it)) for it in arrays if not (options.timing_only and _is_bulk(it))]
        for number in range(options.rounds):
            for array, values in first if number else ():
                _native.copy(array, values)
            outcome = worker.run(code, args, config)
            if golden is not None:
                golden.check(lambda found, wanted: self.compare_outputs(found, wanted, outputs, params))
        return outcome

    def _orchestrate(
        self, callables: CallableNamespace, orch: Orchestrator, args: TaskArgsBuilder, config: CallConfig
    ) -> None:
        for name in args.tensor_names():
            orch.label(getattr(args, name), name)
        self.CALLABLE["orchestration"](orch, callables, args, config)

    # Scenes written for `hw-native-sys/simpler` call or override the rest, though the names are private.

    def _build_config(self, config_dict: Mapping[str, Any], **switches: Any) -> CallConfig:
        rings = config_dict.get("runtime_env", {})
        return CallConfig(aicpu_thread_num=config_dict.get("aicpu_thread_num", 0), runtime_env=rings, **switches)

    def _matching_cases(self, st_platform: str, request: Any) -> list[Case]:
        return Options.read(request.config.option).cases_of(type(self), st_platform)

    @staticmethod
    def _effective_enable_dep_gen(request: Any) -> bool:
        return bool(_native.settle_diagnostics(Options.read(request.config.option).diagnostics)["enable_dep_gen"])


# And they import these.
_outputs_dir = capture.outputs_dir
_sanitize_for_filename = capture.file_name
_compare_outputs = arguments.compare
_build_chip_task_args = _build_l2_ref_args = _build_l3_task_args = arguments.to_task_args


def _rehosted_ref(args: TaskArgsBuilder, name: str) -> Tensor:
    return Tensor.of(getattr(args, name))


def _rehosted_ref_for(args: TaskArgsBuilder, array: Any) -> Tensor:
    return Tensor.of(array)

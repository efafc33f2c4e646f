"""The pytest plugin: the flags of scene tests, their fixtures, and the choice of tests by platform."""

import contextlib
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import Any

import pytest

import simpler
from simpler import _native
from simpler.code import DEFAULT_RUNTIME

from .capture import EveryRun
from .options import FLAGS, Options, is_manual
from .scene_test import SceneTestCase

_MARKERS = {
    "platforms(list)": "run only on these platforms",
    "requires_hardware": "run only on an NPU",
    "device_count(n)": "how many devices st_device_ids gives",
    "manual(platforms=None)": "run only with --manual include or only",
    "runtime(name)": "the runtime that the test uses, for --runtime",
}
_OPTIONS = pytest.StashKey[Options]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("simpler", "scene tests on Ascend NPUs and their simulator")
    for flag, settings in FLAGS.items():
        group.addoption(flag, **settings)


def pytest_configure(config: pytest.Config) -> None:
    for marker, about in _MARKERS.items():
        config.addinivalue_line("markers", f"{marker}: {about}")
    try:
        config.stash[_OPTIONS] = Options.read(config.option)
    except ValueError as error:
        raise pytest.UsageError(str(error)) from None
    stack = contextlib.ExitStack()
    config.add_cleanup(stack.close)
    stack.enter_context(config.stash[_OPTIONS].applied())
    # The flag is pytest's own, and has some levels that the runtime has not.
    if level := config.getoption("log_level", None):
        with contextlib.suppress(simpler.InvalidError):
            simpler.set_log_level({"warning": "warn", "critical": "error"}.get(level.lower(), level))


def _scene(item: pytest.Item) -> Any:
    owner = getattr(item, "cls", None)
    return owner if owner and issubclass(owner, SceneTestCase) else None


def _argument(item: pytest.Item, marker: str, default: Any = None) -> Any:
    mark = item.get_closest_marker(marker)
    return next(iter((*mark.args, *mark.kwargs.values())), True) if mark else default


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    options = config.stash[_OPTIONS]
    try:
        options.check_cases(list(dict.fromkeys(filter(None, map(_scene, items)))))
        # Looking for an NPU loads its driver, which a run with none of our tests must not do.
        for item in items:
            if reason := _reason_to_skip(item, options, lambda: options.choice.platform):
                item.add_marker(pytest.mark.skip(reason=reason))
            if "st_platform" in getattr(item, "fixturenames", ()) and options.choice.note:
                item.user_properties.append(("simpler_note", options.choice.note))
    except ValueError as error:
        raise pytest.UsageError(str(error)) from None


def _reason_to_skip(item: pytest.Item, options: Options, platform: Callable[[], str]) -> str | None:
    scene = _scene(item)
    runtime = getattr(scene, "_st_runtime", None) or _argument(item, "runtime")
    level = getattr(scene or getattr(item, "function", None), "_st_level", None)
    if not options.takes_kind(runtime, level):
        return "left out by --runtime or --level"
    if (platforms := _argument(item, "platforms")) and platform() not in platforms:
        return f"not for {platform()}"
    if _argument(item, "requires_hardware") and _native.is_simulated(platform()):
        return "needs an NPU"
    mark = _argument(item, "manual")
    if scene and getattr(item, "originalname", None) == "test_run":
        if not options.cases_of(scene, platform()):
            return f"no case is left for {platform()}; see --platform, --manual and --case"
        if not mark:
            return None
    elif scene and scene.CASES and not any(platform() in it.get("platforms", [platform()]) for it in scene.CASES):
        return f"not for {platform()}"
    if not options.takes_manual(bool(mark) and is_manual(mark, platform())):
        return f"left out by --manual {options.manual}"
    return None


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    """Keeps the checks' warnings, as a passed test's stderr is hidden. One that computed nothing has not passed."""
    report = (yield).get_result()
    report.user_properties.extend(("simpler_finding", it) for it in _native.take_shown())
    is_only_timed = item.config.stash[_OPTIONS].timing_only and "st_worker" in getattr(item, "fixturenames", ())
    if is_only_timed and report.when == "call" and report.passed:
        path, line, _ = item.location
        report.outcome = "skipped"
        report.longrepr = path, (line or 0) + 1, "Skipped: only timed, so the result was not checked"


def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    reports = [it for of_outcome in terminalreporter.stats.values() for it in of_outcome]
    properties = [pair for it in reports for pair in getattr(it, "user_properties", ())]
    if findings := list(dict.fromkeys(value for name, value in properties if name == "simpler_finding")):
        terminalreporter.section("simpler findings", yellow=True)
        terminalreporter.write_line("\n\n".join(findings))
    lines = list(dict.fromkeys(value for name, value in properties if name in ("simpler_output", "simpler_note")))
    if notice := config.stash[_OPTIONS].notice:
        lines.append(notice)
    if lines:
        terminalreporter.section("simpler outputs")
        terminalreporter.write_line("\n".join(lines))


@pytest.fixture(scope="session")
def st_platform(pytestconfig: pytest.Config) -> str:
    """The platform that tests run on."""
    return pytestconfig.stash[_OPTIONS].choice.platform


@pytest.fixture
def st_device_ids(request: pytest.FixtureRequest, st_platform: str) -> list[int]:
    """As many of `--device` as the test's `device_count` mark asks for, or one."""
    return request.config.stash[_OPTIONS].take_devices(_argument(request.node, "device_count", 1), st_platform)


@pytest.fixture
def st_worker(request: pytest.FixtureRequest, st_platform: str) -> Iterator[simpler.Worker]:
    """A new worker: that of the test's scene, or else one of level 2 for the runtime of its `runtime` mark.

    The diagnostic flags record its runs.
    """
    options = request.config.stash[_OPTIONS]
    scene = _scene(request.node)
    if scene and not hasattr(scene, "_st_runtime"):
        pytest.fail(f"{scene.__name__} needs the decorator @scene_test(level=..., runtime=...)", pytrace=False)
    runtime = _argument(request.node, "runtime", DEFAULT_RUNTIME)
    with (
        scene._worker(st_platform, options)
        if scene
        else simpler.Worker(
            platform=st_platform, runtime=runtime, device_id=options.devices[0], **options.worker_settings
        )
    ) as worker:
        if not options.diagnostics:
            yield worker
            return

        def tell(folder: Path) -> None:
            request.node.user_properties.append(("simpler_output", str(folder)))

        label = "_".join(request.node.nodeid.split("::")[1:])
        with contextlib.closing(EveryRun(worker, label, options.diagnostics, tell)):
            yield worker

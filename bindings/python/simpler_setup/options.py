"""The flags that scene tests take, under pytest and as scripts."""

import argparse
import contextlib
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple, Self

from simpler import Error, InvalidError, _native


def _device_list(text: str) -> str:
    try:
        _native.devices(text)
    except InvalidError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return text


def _level_of(name: str) -> Callable[[str], int]:
    def read(text: str) -> int:
        try:
            return _native.parse_level(name, text)
        except InvalidError as error:
            raise argparse.ArgumentTypeError(f"it is {text}, but {error}") from None

    return read


def _diagnostic_flag(row: _native.Diagnostic) -> dict[str, Any]:
    if row.value_name is None:
        return {"action": "store_true", "help": row.help}
    return {
        "nargs": "?",
        "type": _level_of(row.name),
        "const": row.bare,
        "default": 0,
        "metavar": row.value_name,
        "help": f"{row.help} (bare: {row.bare})",
    }


# pytest loads this plugin everywhere, and other plugins have a `--profile`.
_DIAGNOSTICS = {"--st-profile" if it.name == "profile" else it.flag: it for it in _native.diagnostics()}
FLAGS: dict[str, dict[str, Any]] = {
    "--platform": {
        "default": "auto",
        "choices": ["auto", *_native.PLATFORMS],
        "help": "where scenes run (default: the NPU, or a2a3sim if there is none and no --device is given)",
    },
    "--device": {
        "type": _device_list,
        "metavar": "LIST",
        "help": "the devices that scenes may use, such as 0, 4-7 or 0,2 (default: 0)",
    },
    "--sim-clock": {
        "choices": _native.SIM_CLOCKS,
        "help": "the simulator's clock: real time, or modelled time in which all cores run at once (default: wall)",
    },
    "--timing-only": {
        "action": "store_true",
        "help": "only predict each run's time, on the virtual clock: skip the tile arithmetic, and check nothing",
    },
    "--in-process": {
        "action": "store_true",
        "help": "simulate kernels in this process, for a debugger; a crash in one then ends the session",
    },
    "--sanitize": {
        "action": "store_true",
        "help": "check every access of the kernels in the simulator, and fail on what would go wrong on an NPU",
    },
    "--case": {"action": "append", "metavar": "[CLASS::]NAME", "help": "run only this case; may be repeated"},
    "--manual": {
        "choices": ["exclude", "include", "only"],
        "default": "exclude",
        "help": "what to do with cases that are marked manual",
    },
    "--runtime": {
        "choices": _native.RUNTIMES,
        "help": "run only this runtime's scenes",
    },
    "--level": {"type": int, "choices": [2, 3], "help": "run only this level's scenes"},
    "--rounds": {
        "type": int,
        "default": 1,
        "metavar": "N",
        "help": "run each case N times; above 1, nothing is recorded",
    },
    "--skip-golden": {"action": "store_true", "help": "do not check the outputs"},
    **{flag: _diagnostic_flag(row) for flag, row in _DIAGNOSTICS.items()},
}


def is_manual(mark: object, platform: str) -> bool:
    """Reads a `manual` mark: true, a platform, or several."""
    if isinstance(mark, str | list | tuple | set | frozenset):
        return platform in ([mark] if isinstance(mark, str) else mark)
    return bool(mark)


class Choice(NamedTuple):
    """Where scenes run."""

    platform: str
    note: str | None = None
    """What `--platform auto` chose, and why."""


@dataclass(frozen=True)
class Options:
    """The value of each of `FLAGS`."""

    platform: str
    device: str | None
    sim_clock: str | None
    timing_only: bool
    sanitize: bool
    in_process: bool
    case: list[str] | None
    manual: str
    runtime: str | None
    level: int | None
    rounds: int
    skip_golden: bool
    levels: Mapping[str, int]
    """The diagnostics that were asked for, by name."""

    @classmethod
    def read(cls, parsed: argparse.Namespace) -> Self:
        """Raises `ValueError` if the flags cannot work."""
        given = {row.name: int(getattr(parsed, flag[2:].replace("-", "_"))) for flag, row in _DIAGNOSTICS.items()}
        others = {it.name: getattr(parsed, it.name) for it in fields(cls) if it.name != "levels"}
        others["sanitize"] |= _native.sanitizes_by_default()
        options = cls(levels={name: level for name, level in given.items() if level}, **others)
        if options.rounds < 1:
            raise ValueError(f"--rounds is {options.rounds}, but must be at least 1")
        _native.settle_diagnostics(options.levels)
        if options.timing_only:
            options._check_timing_only()
        if options.sanitize and options.timing_only:
            raise ValueError("--sanitize must see every access, but --timing-only leaves most of them out")
        if options.sanitize and options.platform != "auto" and not _native.is_simulated(options.platform):
            raise ValueError(f"--sanitize is for the simulator, not for {options.platform}")
        return options

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        """Has `--sanitize` and `--in-process` reach every compiler and worker, also those that a test makes itself."""
        flags = {"SIMPLER_SANITIZE_ENABLE": self.sanitize, "SIMPLER_IN_PROCESS_ENABLE": self.in_process}
        before = {name: os.environ.get(name) for name, is_on in flags.items() if is_on}
        os.environ.update(dict.fromkeys(before, "1"))
        try:
            yield
        finally:
            for name, value in before.items():
                os.environ.pop(name, None)
                os.environ.update({} if value is None else {name: value})

    def _check_timing_only(self) -> None:
        if self.sim_clock == "wall":
            raise ValueError("--timing-only needs the virtual clock, but --sim-clock is wall")
        if self.platform != "auto" and not _native.is_simulated(self.platform):
            raise ValueError(f"--timing-only is for the simulator, not for {self.platform}")
        if _native.settle_diagnostics(self.levels)["dump_args"]:
            raise ValueError("--timing-only computes no values, so --dump-args has none to record")

    @property
    def devices(self) -> list[int]:
        return _native.devices(self.device or "0")

    def take_devices(self, count: int, platform: str) -> list[int]:
        """The first of `--device`. A simulator makes up any that are lacking."""
        devices = self.devices
        if _native.is_simulated(platform):
            devices += [it for it in range(count) if it not in devices]
        if len(devices) < count:
            raise InvalidError(f"the test needs {count} devices, but --device names {len(devices)}")
        return devices[:count]

    @cached_property
    def choice(self) -> Choice:
        """Raises `ValueError` if `--device` names an NPU that is not there."""
        if self.platform != "auto":
            return Choice(self.platform)
        if self.timing_only or self.sanitize:
            flag = "--timing-only" if self.timing_only else "--sanitize"
            return Choice("a2a3sim", f"running on the simulator, since {flag} is given")
        named = None if self.device is None else self.devices[0]
        try:
            return Choice(*_native.choose_platform(named, as_flag=True))
        except Error as error:
            raise ValueError(str(error)) from None

    @property
    def worker_settings(self) -> dict[str, Any]:
        """The keywords of `Worker` that these flags set."""
        given = {"sim_clock": self.sim_clock, "timing_only": self.timing_only}
        return {name: value for name, value in given.items() if value}

    @property
    def diagnostics(self) -> Mapping[str, int]:
        """The diagnostics to record."""
        return self.levels if self.rounds == 1 else {}

    @property
    def notice(self) -> str | None:
        """What was asked for and will not be done."""
        return "diagnostics are off, since --rounds is above 1" if self.levels and not self.diagnostics else None

    def takes_manual(self, manual: bool) -> bool:
        return self.manual != ("exclude" if manual else "only")

    def takes_kind(self, runtime: str | None, level: int | None) -> bool:
        return self.runtime in (None, runtime) and self.level in (None, level)

    def cases_of(self, scene: Any, platform: str) -> list[Mapping[str, Any]]:
        """The cases of a scene's class that these flags leave."""
        return [
            case
            for case in scene.CASES
            if platform in case.get("platforms", [platform])
            and self.takes_manual(is_manual(case.get("manual"), platform))
            and any(_names(selector, scene, case) for selector in self.case or [""])
        ]

    def check_cases(self, scenes: list[Any]) -> None:
        """Raises `ValueError` if a `--case` names nothing in these classes."""
        for selector in self.case or ():
            if not any(_names(selector, scene, case) for scene in scenes for case in scene.CASES):
                known = ", ".join(f"{scene.__name__}::{case['name']}" for scene in scenes for case in scene.CASES)
                raise ValueError(f"--case {selector} names no case; there are {known or 'none'}")


def _names(selector: str, scene: type, case: Mapping[str, Any]) -> bool:
    owner, _, name = selector.rpartition("::")
    return owner in ("", scene.__name__) and name in ("", case["name"])

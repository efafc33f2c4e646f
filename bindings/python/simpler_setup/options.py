"""The flags that scene tests take, under pytest and as scripts."""

import argparse
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple, Self

from simpler import CallConfig, Error, InvalidError, _native


def _device_list(text: str) -> str:
    try:
        _native.devices(text)
    except InvalidError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return text


def _level(bare: int, metavar: str, about: str) -> dict[str, Any]:
    return {
        "nargs": "?",
        "type": int,
        "const": bare,
        "default": 0,
        "metavar": metavar,
        "help": f"{about} (bare: {bare})",
    }


def _switch(about: str) -> dict[str, Any]:
    return {"action": "store_true", "help": about}


FLAGS: dict[str, dict[str, Any]] = {
    "--platform": {
        "default": "auto",
        "choices": ["auto", "a2a3", "a5", "a2a3sim", "a5sim"],
        "help": "where scenes run (default: the NPU, or a2a3sim if there is none and no --device is given)",
    },
    "--device": {
        "type": _device_list,
        "metavar": "LIST",
        "help": "the devices that scenes may use, such as 0, 4-7 or 0,2 (default: 0)",
    },
    "--case": {"action": "append", "metavar": "[CLASS::]NAME", "help": "run only this case; may be repeated"},
    "--manual": {
        "choices": ["exclude", "include", "only"],
        "default": "exclude",
        "help": "what to do with cases that are marked manual",
    },
    "--runtime": {
        "choices": ["tensormap_and_ringbuffer", "host_build_graph"],
        "help": "run only this runtime's scenes",
    },
    "--level": {"type": int, "choices": [2, 3], "help": "run only this level's scenes"},
    "--rounds": {
        "type": int,
        "default": 1,
        "metavar": "N",
        "help": "run each case N times; above 1, nothing is recorded",
    },
    "--skip-golden": _switch("do not check the outputs"),
    "--enable-chip-swimlane": _level(4, "1-4", "record when each task ran, and write a Perfetto trace"),
    "--enable-dep-gen": _switch("record the task graph"),
    "--enable-swimlane-overhead": _switch("add the overhead counters to the trace"),
    "--enable-pmu": _level(2, "TYPE", "record the cores' performance counters"),
    "--dump-args": _level(1, "1-3", "record the tasks' arguments"),
    "--enable-scope-stats": _switch("record how full the rings are at each scope"),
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
    case: list[str] | None
    manual: str
    runtime: str | None
    level: int | None
    rounds: int
    skip_golden: bool
    enable_chip_swimlane: int
    enable_dep_gen: bool
    enable_swimlane_overhead: bool
    enable_pmu: int
    dump_args: int
    enable_scope_stats: bool

    @classmethod
    def read(cls, parsed: argparse.Namespace) -> Self:
        """Raises `ValueError` if the flags cannot work."""
        options = cls(**{it.name: getattr(parsed, it.name) for it in fields(cls)})
        if options.rounds < 1:
            raise ValueError(f"--rounds is {options.rounds}, but must be at least 1")
        if options.enable_swimlane_overhead and not options.enable_chip_swimlane:
            raise ValueError("--enable-swimlane-overhead requires --enable-chip-swimlane")
        CallConfig(**options._asked(), output_prefix="outputs").validate()
        return options

    @property
    def devices(self) -> list[int]:
        return _native.devices(self.device or "0")

    def take_devices(self, count: int, platform: str) -> list[int]:
        """The first of `--device`. A simulator makes up any that are lacking."""
        devices = self.devices
        if platform.endswith("sim"):
            devices += [it for it in range(count) if it not in devices]
        if len(devices) < count:
            raise InvalidError(f"the test needs {count} devices, but --device names {len(devices)}")
        return devices[:count]

    @cached_property
    def choice(self) -> Choice:
        """Raises `ValueError` if `--device` names an NPU that is not there."""
        if self.platform != "auto":
            return Choice(self.platform)
        named = None if self.device is None else self.devices[0]
        try:
            return Choice(*_native.choose_platform(named))
        except Error as error:
            raise ValueError(f"NPU {named or 0} cannot be used: {error}; --platform a2a3sim simulates it") from None

    def _asked(self) -> dict[str, Any]:
        return {
            "enable_chip_swimlane": self.enable_chip_swimlane,
            "enable_dump_args": self.dump_args,
            "enable_pmu": self.enable_pmu,
            "enable_dep_gen": self.enable_dep_gen,
            "enable_scope_stats": self.enable_scope_stats,
        }

    @property
    def diagnostics(self) -> dict[str, Any]:
        """The fields of `CallConfig` that are on."""
        return {name: value for name, value in self._asked().items() if value and self.rounds == 1}

    @property
    def notice(self) -> str | None:
        """What was asked for and will not be done."""
        is_dropped = any(self._asked().values()) and not self.diagnostics
        return "diagnostics are off, since --rounds is above 1" if is_dropped else None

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

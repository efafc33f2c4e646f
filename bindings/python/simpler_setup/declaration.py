"""Reads and checks a scene's `CALLABLE` and `CASES`."""

import difflib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from simpler import Kernel, Sources

_CONFIG_KEYS = "aicpu_thread_num", "runtime_env", "device_count", "num_sub_workers"
_RING_KEYS = "ring_task_window", "ring_heap", "ring_dep_pool"


def _check(what: str, table: object, needed: Sequence[str] = (), allowed: Sequence[str] | None = None) -> None:
    if not isinstance(table, Mapping):
        raise TypeError(f"{what} must be a mapping, not {type(table).__name__}")
    for key in table if allowed is not None else ():
        if key not in (known := [*needed, *(allowed or ())]):
            hint = "".join(f" (is it {it!r}?)" for it in difflib.get_close_matches(str(key), known, 1))
            raise ValueError(f"{what} has the unknown key {key!r}{hint}; the allowed keys are {', '.join(known)}")
    for key in needed:
        if key not in table:
            raise ValueError(f"{what} lacks the key {key!r}")


def check_cases(owner: str, cases: Sequence[Any]) -> None:
    """A case may have keys of the test's own, but its config may not."""
    for index, case in enumerate(cases):
        what = f"{owner}.CASES[{index}]"
        _check(what, case, ["name"])
        config = case.get("config", {})
        _check(f"{what}: config", config, allowed=_CONFIG_KEYS)
        _check(f"{what}: config.runtime_env", config.get("runtime_env", {}), allowed=_RING_KEYS)


def anchored(what: str, table: Any, folder: Path) -> dict[str, Any]:
    """A checked copy of a `CALLABLE` whose paths are absolute, so that a class in another folder can take it."""
    _check(what, table)
    if "callables" in table:
        _check(what, table, ["orchestration", "callables"], [])
        entries = []
        for index, entry in enumerate(table["callables"]):
            _check(where := f"{what}['callables'][{index}]", entry, ["name"])
            entries.append(entry if "callable" in entry else anchored(where, entry, folder))
        return {**table, "callables": entries}

    def anchor(where: str, part: Any, needed: list[str], allowed: list[str]) -> dict[str, Any]:
        _check(where, part, ["source", *needed], ["name", "signature", "extra_include_dirs", *allowed])
        part = {**part, "source": str(folder / part["source"])}
        if "extra_include_dirs" in part:
            part["extra_include_dirs"] = [str(folder / os.path.expandvars(it)) for it in part["extra_include_dirs"]]
        return dict(part)

    _check(what, table, ["orchestration"], ["incores", "name"])
    return {
        **table,
        "orchestration": anchor(f"{what}['orchestration']", table["orchestration"], ["function_name"], ["config_name"]),
        "incores": [
            anchor(f"{what}['incores'][{index}]", kernel, ["func_id", "core_type"], ["flags", "waive"])
            for index, kernel in enumerate(table.get("incores", ()))
        ],
    }


def sources(table: Mapping[str, Any], default_name: str) -> Sources:
    """The sources of one chip's callable, from what `anchored` gave."""
    orchestration, kernels = table["orchestration"], table["incores"]
    folders = (folder for part in (orchestration, *kernels) for folder in part.get("extra_include_dirs", ()))
    return Sources(
        orchestration["source"],
        orchestration["function_name"],
        [
            Kernel(
                it["func_id"],
                it["source"],
                it["core_type"],
                it.get("name", ""),
                flags=it.get("flags", ()),
                waive=it.get("waive", ()),
            )
            for it in kernels
        ],
        signature=orchestration.get("signature", ()),
        name=orchestration.get("name") or table.get("name") or default_name,
        include_dirs=[it for it in dict.fromkeys(folders) if os.path.isdir(it)],
    )

"""Runs a file's scenes without pytest."""

import argparse
import contextlib
import sys
import traceback
from collections.abc import Iterator
from typing import Any, NoReturn

import simpler

from .options import FLAGS, Options

_SHORT = {"--platform": ["-p"], "--device": ["-d"]}


def run_module(module_name: str) -> NoReturn:
    """Runs the cases of a module's scenes as this process's arguments say, and exits with 1 if any has failed."""
    parser = argparse.ArgumentParser(description=sys.modules[module_name].__doc__)
    for flag, settings in FLAGS.items():
        parser.add_argument(*_SHORT.get(flag, ()), flag, **settings)
    parser.add_argument("--log-level", default="timing", help="debug, info, timing, warn, error or null")
    parser.add_argument("-x", "--exitfirst", action="store_true", help="stop at the first case that fails")
    parsed = parser.parse_args()
    scenes = [
        it
        for it in vars(sys.modules[module_name]).values()
        if isinstance(it, type) and hasattr(it, "_st_runtime") and it.__module__ == module_name
    ]
    try:
        simpler.set_log_level(parsed.log_level)
        options = Options.read(parsed)
        options.check_cases(scenes)
        platform, note = options.choice
    except ValueError as error:
        parser.error(str(error))
    for line in filter(None, [note, options.notice]):
        print(f"note: {line}", file=sys.stderr)

    results = []
    with options.applied():
        for scene in scenes:
            for passed in _run(scene, platform, options):
                results.append(passed)
                if parsed.exitfirst and not passed:
                    sys.exit(1)
    if not results:
        parser.error(f"no case is left for {platform}; see --platform, --manual and --case")
    sys.exit(0 if all(results) else 1)


def _run(scene: Any, platform: str, options: Options) -> Iterator[bool]:
    """Runs each case, and yields whether it has passed."""
    cases = options.cases_of(scene, platform)
    if not cases or not options.takes_kind(scene._st_runtime, scene._st_level):
        return
    with contextlib.ExitStack() as stack:
        test, code = scene(), None
        for case in cases:
            label = f"{scene.__name__}::{case['name']}"
            try:
                if code is None:
                    worker = stack.enter_context(scene._worker(platform, options))
                    code = stack.enter_context(test._registered(worker))
                time = test._run_case(worker, code, case, options, lambda folder: print(f"output in {folder}"))
            except Exception as error:
                if not isinstance(error, simpler.Error | AssertionError):
                    traceback.print_exc()
                print(f"{label} FAILED: {error}", flush=True)
                yield False
                if code is None:
                    return
            else:
                caveat = "" if test._is_checked(case, options) else " (not checked)"
                print(f"{label} {'TIMED' if options.timing_only else 'PASSED'}{caveat}{time}", flush=True)
                yield True

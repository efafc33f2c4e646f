"""`simpler core-swimlane`. With `--test FILE`, it replays a task of that file's scene test."""

import argparse
import dataclasses
import importlib.util
import sys
from pathlib import Path
from typing import Any, NoReturn

import simpler
from simpler import _scene
from simpler.__main__ import main

from .. import declaration
from ..options import FLAGS, Options


def _scenes(file: Path) -> list[Any]:
    spec = importlib.util.spec_from_file_location(file.stem, file)
    if spec is None or spec.loader is None or not file.is_file():
        raise ValueError(f"--test {file} is no Python file")
    sys.path.insert(0, str(file.absolute().parent))
    module = sys.modules[file.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    classes = (it for it in vars(module).values() if isinstance(it, type) and it.__module__ == file.stem)
    return [it for it in classes if getattr(it, "_st_level", None) == 2]


def _options(given: argparse.Namespace) -> Options:
    """Those of the run that makes the dump. It has the tensors' contents only if they are wanted."""
    parser = argparse.ArgumentParser()
    for flag, settings in FLAGS.items():
        parser.add_argument(flag, **settings)
    words = ["--platform", given.platform, "--skip-golden", "--dump-args", "2" if given.restore_arg else "3"]
    options = Options.read(parser.parse_args([*words, "--device", given.device]))
    return dataclasses.replace(options, case=[given.case], manual="include") if given.case else options


def _dump(scene: Any, case: Any, options: Options) -> Path:
    folders: list[Path] = []
    test = scene()
    with scene._worker(options.platform, options) as worker, test._registered(worker) as code:
        test._run_case(worker, code, case, options, folders.append)
    return folders[0]


def _main() -> NoReturn:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--test", type=Path)
    parser.add_argument("--case")
    parser.add_argument("--platform", default="a2a3sim")
    parser.add_argument("--device", default="0")
    parser.add_argument("--dump-json")
    parser.add_argument("--restore-arg", action="append", default=[])
    given, others = parser.parse_known_args()
    if given.test is None:
        main("core-swimlane")
    try:
        options = _options(given)
        scenes = _scenes(given.test)
        options.check_cases(scenes)
        cases = [(scene, case) for scene in scenes for case in options.cases_of(scene, given.platform)]
        if not cases:
            raise ValueError(f"{given.test} has no case of level 2 for {given.platform}; see --platform and --case")
        scene, case = cases[0]
        print(f"note: the case is {scene.__name__}::{case['name']}", file=sys.stderr)
        dump = given.dump_json or _dump(scene, case, options)
    except (ValueError, simpler.Error) as error:
        sys.exit(f"error: {error}")
    sys.stdout.flush()
    sys.argv[1:] = [*others, *(f"--restore-arg={it}" for it in given.restore_arg)]
    with _scene.written(declaration.sources(scene.CALLABLE, scene.__name__), scene._st_runtime) as file:
        main("core-swimlane", str(file), f"--platform={given.platform}", f"--dump-json={dump}")


if __name__ == "__main__":
    _main()

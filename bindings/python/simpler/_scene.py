"""Writes sources as a scene, for the commands that take one."""

import contextlib
import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from .code import DEFAULT_RUNTIME, Sources


def _table(heading: str, **values: object) -> str:
    """TOML spells strings, whole numbers and lists of them as JSON does. What is empty is left out."""
    given = {key: value for key, value in values.items() if value or value == 0}
    return heading + "".join(f"\n{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in given.items())


@contextlib.contextmanager
def written(sources: Sources, runtime: str = DEFAULT_RUNTIME) -> Iterator[Path]:
    """A scene that has the code of `sources`, and no arguments."""
    path = os.path.abspath
    tables = [
        _table("", version=1, name="python", runtime=runtime),
        _table("[orchestration]", source=path(sources.orchestration), function=sources.function),
        _table(
            "[compile]",
            include_dirs=[path(it) for it in sources.include_dirs],
            flags=list(sources.flags),
            pto_isa_root=sources.pto_isa_root and path(sources.pto_isa_root),
        ),
        *(
            _table(
                "[[kernel]]",
                id=it.func_id,
                core_type=it.core_type,
                source=path(it.source),
                name=it.name,
                flags=list(it.flags),
                waive=list(it.waive),
            )
            for it in sources.kernels
        ),
    ]
    with tempfile.TemporaryDirectory() as folder:
        scene = Path(folder, "scene.toml")
        scene.write_text("\n".join(tables) + "\n", encoding="utf-8")
        yield scene

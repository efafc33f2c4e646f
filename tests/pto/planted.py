"""Runs planted.cpp with each fault, and compares the findings with its comments. It takes the path of simpler."""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

KERNEL = Path(__file__).resolve().with_suffix(".cpp")
MARKS = [
    (int(fault), word, bool(is_sanitized), line)
    for line, text in enumerate(KERNEL.read_text().splitlines(), 1)
    for fault, word, is_sanitized in re.findall(r"(\d+) ([a-z-]+)( sanitized)?", text.partition("  // ")[2])
]
FAULTS = range(max(mark[0] for mark in MARKS) + 1)
SCENE = f"""
version = 1
orchestration = {{ source = {json.dumps(str(KERNEL.with_name("orchestration.c")))}, function = "planted" }}
kernel = [{{ id = 0, core_type = "aiv", source = {json.dumps(str(KERNEL))} }}]
tensor = [{{ name = "x", shape = [16, 64], value = 1.0 }}, {{ name = "y", shape = [16, 64], expect = 2.0 }}]
scalar = [{{ name = "fault", dtype = "int64", value = 0 }}]
""" + "".join(f'[[case]]\nname = "fault{fault}"\nscalar.fault = {fault}\n' for fault in FAULTS)


def expected(fault: int, sanitize: bool) -> set[tuple[str, int, int | None]]:
    """Each finding's kind, its line, and the line of its other access."""
    marks = [mark[1:] for mark in MARKS if mark[0] == fault and (sanitize or not mark[2])]
    other = next((line for word, _, line in marks if word == "after"), None)
    return {(word, line, other) for word, _, line in marks if word != "after"}


def check(scene: Path, sanitize: bool) -> None:
    command = [sys.argv[1], "run", str(scene), "--platform", "a2a3sim", "--json", *["--sanitize"][:sanitize]]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    cases = json.loads(done.stdout or '{"cases": []}')["cases"]
    assert len(cases) == len(FAULTS), done.stderr
    for fault, case in zip(FAULTS, cases, strict=True):
        found = {
            (it["kind"], it["access"]["source"]["line"], it["other"] and it["other"]["source"]["line"])
            for it in case["findings"]
        }
        wanted = expected(fault, sanitize)
        assert found == wanted, f"fault {fault} of {command} has {found}, and not {wanted}: {case['error']}"
        # Without its ones, the result is whatever the buffer held.
        fails = any(sanitize or kind != "pipe-race" for kind, *_ in wanted)
        assert fault == 4 or bool(case["error"]) == fails, f"fault {fault} of {command}: {case['error']}"


with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "planted.toml")
    path.write_text(SCENE)
    check(path, sanitize=False)
    check(path, sanitize=True)

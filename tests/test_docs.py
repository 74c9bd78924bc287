"""The docs' examples run: titled blocks are files, and `sh` and `python` blocks are executed."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from commands import ROOT, in_process

BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', re.M | re.S)
PLAIN_CALLS = re.compile(r"(opelab (\\\n|[^\n|&;<>$`])*\n)+")
ECHO = r"""opelab() { printf '%s\0' "$@"; echo; }"""
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if BLOCK.search(page.read_text())
]


def run(folder, *command):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    options = {"cwd": folder, "env": os.environ | {"PATH": path}}
    return subprocess.run(command, capture_output=True, text=True, **options)


def outcomes(folder, language, text):
    if language == "python":
        yield run(folder, sys.executable, "-c", text)
    elif language == "sh" and not PLAIN_CALLS.fullmatch(text):
        yield run(folder, "bash", "-ec", text)
    elif language == "sh":
        # Starting takes longer than most examples, so the shell only splits the words.
        yield (split := run(folder, "bash", "-ec", f"{ECHO}\n{text}"))
        for line in split.stdout.splitlines():
            yield in_process(folder, *line.split("\0")[:-1], with_mlflow=True)


@pytest.mark.long
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    for language, title, text in BLOCK.findall(page.read_text()):
        if title:
            (tmp_path / title).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / title).write_text(text)
            continue
        for done in outcomes(tmp_path, language, text):
            assert done.returncode == 0, done.stderr
            assert "nan" not in done.stdout.split()

"""Compiled loops run whether or not their machine code can be kept."""

import runpy
import shutil
import sys
from types import ModuleType

import numba
import pytest

from opelab.data.arrays import compiled


@pytest.fixture
def double(tmp_path, monkeypatch):
    """Files stand where the folders would, which stops even an administrator."""
    (tmp_path / "home").touch()
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setitem(sys.modules, "loop", ModuleType("loop"))
    (tmp_path / "loop.py").write_text("def double(x):\n    return 2 * x\n")
    return runpy.run_path(str(tmp_path / "loop.py"), run_name="loop")["double"]


def test_machine_code_is_kept(double):
    assert compiled(double)(2) == 4
    again = compiled(double)
    assert again(3) == 6
    assert again.stats.cache_hits


def test_no_folder_can_be_written(double, tmp_path):
    (tmp_path / "__pycache__").touch()
    assert compiled(double)(2) == 4


def test_the_folder_fails_later(double, tmp_path):
    function = compiled(double)
    shutil.rmtree(tmp_path / "__pycache__")
    (tmp_path / "__pycache__").touch()
    assert function(2) == 4

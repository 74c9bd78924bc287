# h5py has no build for a later Python yet.
PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
# Large parts of the libraries that are not worth compiling ahead of time.
UNUSED := sympy|mpmath|networkx|_inductor|_dynamo|onnx|triton|testing/_internal|databricks/sdk|mypyc?|pip|setuptools
# The tests start many processes, and without bytecode each would compile its imports anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install ready demo lint pytest test

install: ready .venv/.compiled

# Enough for the tests, which import only part of the libraries and compile it as they go.
ready: .venv/.torch .venv/.warm

.venv/pyvenv.cfg: .python-version
	$(PYTHON) -m venv --clear .venv

.venv/.installed: .venv/pyvenv.cfg pyproject.toml constraints.txt
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --excludes constraints.txt -e '.[dev]'
	touch $@

# torch is left to pip, whose settings may name a smaller build.
.venv/.torch: .venv/.installed
	$(BIN)/python -m pip install --quiet --no-compile -r constraints.txt
	touch $@

.venv/.warm: .venv/.installed
	$(BIN)/python -m opelab.experiments.running.warm_up
	touch $@

# A few files of the libraries are for other Pythons, and fail.
.venv/.compiled: .venv/.torch
	$(BIN)/python -m compileall -qq -j0 -x '/(tests|$(UNUSED))/' .venv/lib src || true
	touch $@

demo: install
	$(BIN)/python -m src.main -m env=toymc 'estimator=glob(*)'

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

pytest: ready
	$(BIN)/pytest -q -n auto --dist worksteal

test: lint pytest

# h5py has no build for a later Python yet.
PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
# Large parts of the libraries that are not worth compiling ahead of time.
UNUSED := sympy|mpmath|networkx|_inductor|_dynamo|onnx|triton|testing/_internal|databricks/sdk|mypyc?|pip|setuptools
# A few files of the libraries are for other Pythons, and fail.
COMPILE := $(BIN)/python -m compileall -qq -x '/(tests|$(UNUSED))/' .venv/lib src

.PHONY: install demo lint test

install: .venv/.warm

.venv/pyvenv.cfg: .python-version
	$(PYTHON) -m venv --clear .venv

.venv/.installed: .venv/pyvenv.cfg pyproject.toml constraints.txt
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --excludes constraints.txt -e '.[dev]'
	@# torch is left to pip, whose settings may name a smaller build. The rest compiles meanwhile.
	$(COMPILE) & $(BIN)/python -m pip install --quiet --no-compile -r constraints.txt && wait
	$(COMPILE) -j0 || true
	touch $@

.venv/.warm: .venv/.installed
	$(BIN)/python -m opelab.experiments.running.warm_up
	touch $@

demo: install
	$(BIN)/python -m src.main -m env=toymc 'estimator=glob(*)'

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: install lint
	$(BIN)/pytest -q -n auto --dist worksteal

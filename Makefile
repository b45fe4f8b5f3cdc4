PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo test test-gpu test-oldest test-newest test-install lint docs benchmark lock

demo: $(READY)
	$(BIN)/mixmargin demo

test: $(READY)
	$(BIN)/pytest -q -n 2

# On a GPU if there is one, and otherwise under Triton's interpreter, which needs 3.9 beside NumPy 2.4.
test-gpu: $(READY)
	$(BIN)/pip install -q torch==2.13.0 -e ".[gpu]"
	$(BIN)/pip install -q triton==3.9.0
	$(BIN)/pytest -q -n 2 tests/cuda

# The floors in pyproject.toml, and the latest releases: make test-newest PYTHON=python3.13
# Old libraries use what their own, newer dependencies deprecate.
test-oldest: RESOLUTION := lowest-direct
test-oldest: LENIENCY := -W ignore::DeprecationWarning
test-newest: RESOLUTION := highest
test-oldest test-newest: test-%: $(READY)
	$(BIN)/uv venv -q --clear --python $(PYTHON) build/$*
	$(BIN)/uv pip install -q --python build/$* --resolution $(RESOLUTION) -e ".[dask]"
	$(BIN)/uv pip install -q --python build/$* --group test
	NUMBA_CACHE_DIR=$(CURDIR)/build/$*/compiled build/$*/bin/pytest -q -n 2 $(LENIENCY)

# Installs a wheel, or SOURCE=git+file:///a/clone, outside the checkout, and runs the demo there.
test-install: $(READY)
	$(BIN)/uv build -q --clear
	PYTHON=$(PYTHON) .ci/try-install $(or $(SOURCE),$(CURDIR)/dist/*.whl)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(READY)
	$(BIN)/pytest -q tests/docs
	$(BIN)/sphinx-build -q --fail-on-warning docs build/site

# make benchmark ARGS="svc --data FOLDER"
benchmark: $(READY)
	$(BIN)/pip install -q -r benchmarks/requirements.txt
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks $(ARGS)

lock: $(READY)
	$(BIN)/uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate \
		--group dev --extra dask pyproject.toml -o requirements-dev.lock

$(READY): pyproject.toml requirements-dev.lock
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -r requirements-dev.lock -e .
	touch $@

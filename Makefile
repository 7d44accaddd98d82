PYTHON ?= python$(file < .python-version)
BIN := .venv/bin
INSTALLED := .venv/installed
# Two files at a time, each on one thread. More threads than cores would wait for each other.
TEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

.PHONY: install run test test-slow lint ui gpu
install: $(INSTALLED)

$(INSTALLED): pyproject.toml setup.py constraints.txt $(wildcard csrc/*)
	test -d .venv || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
# Importing the package turns usage reporting off. This does it for a bare `mlflow ui` too.
	echo 'import labelquorum' > "$$($(BIN)/python -c 'import site; print(site.getsitepackages()[0])')/labelquorum_no_telemetry.pth"
	touch $@

run: $(INSTALLED)
	$(BIN)/kedro run --params holdout=0.25

test: $(INSTALLED)
	$(TEST)

test-slow: $(INSTALLED)
	$(TEST) -m slow

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

ui: $(INSTALLED)
	$(BIN)/labelquorum ui

# For a GPU host that has only torch, NumPy, SciPy, scikit-learn, pandas, pytest and the build's tools:
# pybind11, ninja and nvcc.
# Its Python may be as old as 3.12.
gpu: PYTHON = python3
gpu: export PYTHONPATH := src
gpu:
	$(PYTHON) setup.py --quiet build_ext --inplace
	$(PYTHON) -c 'from labelquorum.nn.devices import training_device; training_device("cuda")'
	$(PYTHON) -m pytest tests/ops tests/correction
	$(PYTHON) benchmarks/gumbel_peer_loss.py --device cuda
	$(PYTHON) benchmarks/training.py --device cuda

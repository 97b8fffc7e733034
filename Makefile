PYTHON ?= python3
VENV ?= .venv
OLDEST ?= .venv-oldest
PARALLEL ?= -n 2 --dist worksteal
# The tests of the parts. None of them imports torch.
QUICK_TESTS ?= $(addprefix tests/,populations trackers erl/settings/test_presets.py erl/settings/test_switches.py \
	erl/hybrid/test_hybrid.py erl/hybrid/test_outliers.py erl/hybrid/test_progress.py erl/hybrid/test_scheduler.py \
	erl/probes/test_frame_cost.py erl/rollout/test_budget.py erl/functions/test_functions.py \
	erl/data/test_reading.py erl/data/test_splitting.py erl/envs/test_copies.py erl/envs/test_placement.py \
	portfolio/test_allocator_rules.py portfolio/test_replay.py portfolio/test_replay_rules.py portfolio/test_search.py)
OLDEST_TESTS ?= $(addprefix tests/,erl/commands erl/demonstrations erl/deploy erl/envs erl/native erl/settings \
	erl/torch_side/test_pictures.py populations releases trackers)
OLDEST_EXTRAS := atari ioh minari mlflow mujoco onnx pettingzoo ray tensorboard tune video wandb
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt
# Nothing is compiled on installing, so without a cache every worker would compile NumPy again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo quick test pytest kills oldest lint benchmarks

demo: $(VENV)/.installed
	out=runs/demo-$$(date +%Y%m%d-%H%M%S) && \
	$(BIN)/python run_erl.py --env Pendulum-v1 --frames 30k --out $$out && \
	$(BIN)/python run_erl.py evaluate $$out --episodes 100 && \
	$(BIN)/python run_erl.py plot $$out

quick: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/python -m pytest -q $(PARALLEL) $(QUICK_TESTS)

test: $(VENV)/.installed-dev
	$(MAKE) --no-print-directory --jobs 2 lint pytest

pytest: $(VENV)/.installed-dev
	$(BIN)/python -m pytest -q $(PARALLEL)

kills: $(VENV)/.installed-dev
	$(BIN)/python -m tests.kills

# The oldest versions that pyproject.toml allows, but for torch, of which uv would fetch a CUDA build of 3 GB, and
# Box2D, which an old Gymnasium compiles. uv keeps what is installed, so whatever needs NumPy comes last.
oldest:
	$(PYTHON) -m venv --clear $(OLDEST)
	$(OLDEST)/bin/python -m pip install --quiet --constraint constraints.txt --no-deps torch uv
	$(OLDEST)/bin/uv pip install --quiet --python $(OLDEST)/bin/python --resolution lowest-direct \
		--requirements pyproject.toml $(addprefix --extra ,$(OLDEST_EXTRAS))
	$(OLDEST)/bin/uv pip install --quiet --python $(OLDEST)/bin/python hypothesis pytest pytest-xdist
	$(OLDEST)/bin/python -m pytest -q $(PARALLEL) $(OLDEST_TESTS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: $(VENV)/.installed-dev
	$(INSTALL) --editable '.[bench-modules,bench-suite,bench-teams]' deap ioh pymoo ribs
	-$(BIN)/python -m compileall -qq -j 0 $(VENV) erl populations portfolio trackers
	$(BIN)/python -m benchmarks

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

# uv is several times as fast as pip. torch goes in first, so that a CPU build that pip knows of is the one taken.
$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) torch uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt --editable '.[dev]'
	touch $@

PYTHON ?= python3

# FLOORS=1 uses the oldest version of each dependency that pyproject.toml allows.
VENV := $(if $(FLOORS),.venv-floors,.venv)
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet $(if $(FLOORS),--constraint $(VENV)/floors.txt)

.PHONY: demo test quick lint bench

demo: $(VENV)/product
	$(BIN)/kaiki fit examples/houses.csv "price ~ size + size^2 + age + district"

TESTS ?= tests

# A file's tests stay in one process, because some share a server or a cluster.
PYTEST := $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile

test: $(VENV)/test
	$(PYTEST) $(TESTS)

# One case of each test that is not marked slow: under a minute on two cores.
# Most cluster and cache tests wait on other processes, so only one cluster test runs.
quick: $(VENV)/test
	$(PYTEST) --quick -k "not test_cache.py and (not test_cluster.py or test_update)" $(TESTS)

lint: $(VENV)/lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

BENCH ?= headline digits exact small paths formulas errors descents streams selection large files \
	report estimator cluster

bench: $(VENV)/bench
	for name in $(BENCH); do $(BIN)/python benchmarks/$$name.py || exit; done

$(VENV)/product: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(if $(FLOORS),$(BIN)/python .ci/floors.py > $(VENV)/floors.txt)
	$(INSTALL) "pip>=25.1"
	$(INSTALL) --editable .
	touch $@

$(VENV)/test $(VENV)/lint $(VENV)/bench: $(VENV)/%: $(VENV)/product
	$(INSTALL) --group $*
	touch $@

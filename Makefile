PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

# A strict editable install links each file, so that type checkers follow the folder mapping.
# A new file therefore needs a new install; it shows as a change to its folder.
SOURCES := sdk dialects store collector extractors metrics evaluation web cli examples
FOLDERS := $(shell find $(SOURCES) -type d -not -name __pycache__ -not -path '*/.*')
INSTALLED := $(VENV)/installed

.PHONY: install demo test lint bench bench-peers bench-scale
.PHONY: test-install test-scale test-llama soak fuzz

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt $(FOLDERS)
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(PIP) --editable '.[dev]' --config-settings editable_mode=strict
	touch $@

demo: install
	$(BIN)/tracegrade demo

test: install
	$(BIN)/pytest --numprocesses auto --dist loadfile -ra

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p tracegrade
	$(BIN)/lint-imports

# BENCH names some of them: make bench BENCH="ingest sql"
bench: install
	$(BIN)/python -m benchmarks $(BENCH)

bench-peers: install
	$(BIN)/python -m benchmarks.peers

# Installs a wheel, a git URL and the SDK alone, each outside the checkout.
test-install: install
	$(BIN)/python -m tests.install.check

soak: install
	$(BIN)/python -m tests.collector.soak

fuzz: install
	$(BIN)/python -m tests.collector.fuzzing

# Both start SeaweedFS and Ray, in a network namespace that has only loopback.
test-scale bench-scale: export PATH := $(abspath $(BIN)):$(PATH)

test-scale: $(VENV)/installed-ray
	tests/scale/run

bench-scale: $(VENV)/installed-ray
	tests/scale/run python -m benchmarks s3 ray

$(VENV)/installed-ray: $(INSTALLED)
	$(PIP) ray
	touch $@

# LLAMA_SERVER names llama.cpp's server, if it is not on the PATH.
test-llama: install
	$(PIP) gguf huggingface_hub safetensors torch
	$(BIN)/python -m tests.llama_cpp_check $(LLAMA_SERVER)

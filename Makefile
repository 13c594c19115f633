PYTHON ?= python3
BIN := .venv/bin
# Tests start hundreds of processes, which should not each compile the package.
unexport PYTHONDONTWRITEBYTECODE
# uv is much the faster. pip takes over where only it is set up to reach a package index.
install = $(BIN)/uv pip install --quiet --compile-bytecode --python $(1)/python $(2) || $(1)/python -m pip install --quiet $(2)
pinned = $(shell sed -n 's/^$(1)==//p' constraints.txt)
FLINK_JAR := org.apache.beam:beam-runners-flink-1.20-job-server:$(call pinned,apache-beam)

.PHONY: demo test test-flink lint tools bench

demo: .venv/.base
	$(BIN)/shardwright demo

test: .venv/.dev tools
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(ARGS)

test-flink: .venv/.dev
	mvn --quiet --batch-mode dependency:copy -Dartifact=$(FLINK_JAR) -DoutputDirectory=.tools/flink
	$(BIN)/pytest -m flink

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Without micromamba, the tests that need an S3 server are skipped.
tools:
	@if [ ! -x .tools/seaweedfs/bin/weed ] && command -v micromamba >/dev/null; then \
	  micromamba create --quiet --yes --prefix "$(CURDIR)/.tools/seaweedfs" --channel conda-forge seaweedfs=4.18; \
	fi

bench: .venv/.dev .bench/img2dataset/.ready .bench/readers/.ready
	@test -n "$(PHOTOS)" || { echo "Name a folder of JPEG photos: make bench PHOTOS=path [COUNT=20000] [ROUNDS=3]"; exit 2; }
	$(BIN)/python benchmarks/run_all.py "$(PHOTOS)" --count $(or $(COUNT),20000) --rounds $(or $(ROUNDS),3)

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv

.venv/.base: pyproject.toml constraints.txt | $(BIN)/uv
	$(call install,$(BIN),--constraint constraints.txt --editable .)
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/uv
	$(call install,$(BIN),--constraint constraints.txt --editable '.[dev]')
	touch $@ .venv/.base

.bench/img2dataset/.ready: | $(BIN)/uv
	$(PYTHON) -m venv $(@D)
	$(call install,$(@D)/bin,img2dataset==1.47.0)
	touch $@

.bench/readers/.ready: constraints.txt | $(BIN)/uv
	$(PYTHON) -m venv $(@D)
	$(call install,$(@D)/bin,--constraint constraints.txt tensorflow-cpu tensorflow-datasets importlib_resources webdataset torch torchvision simplejpeg)
	touch $@

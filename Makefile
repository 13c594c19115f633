PYTHON ?= python3
BIN := .venv/bin
# Tests start hundreds of processes, which should not each compile the package.
unexport PYTHONDONTWRITEBYTECODE
# uv is much the faster. pip takes over where only it is set up to reach a package index.
install = $(BIN)/uv pip install --quiet --python $(1)/python $(2) || $(1)/python -m pip install --quiet $(2)
pinned = $(shell sed -n 's/^$(1)==//p' constraints.txt)
NEWEST_BEAM := 2.79.0
FLINK_JAR := org.apache.beam:beam-runners-flink-1.20-job-server:$(call pinned,apache-beam)
PRISM_MODULE := github.com/apache/beam/sdks/v2@v$(call pinned,apache-beam)
PRISM_SERVER := .tools/prism/source/go/pkg/beam/runners/prism/internal/jobservices/server.go

.PHONY: demo cluster-demo test test-all test-lowest test-newest-beam test-prism test-flink test-ultralytics
.PHONY: lint tools bench bench-quick

demo: .venv/.base
	$(BIN)/shardwright demo

cluster-demo: .venv/.cluster tools
	$(BIN)/python tests/cluster_demo.py

test: .venv/.dev tools
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(ARGS)

test-all:
	$(MAKE) test ARGS="-m 'not flink and not prism' $(ARGS)"

# The tests' own tools come second, at their pinned versions, so that they raise no lower bound.
test-lowest: tools | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .lowest
	$(BIN)/uv pip install --quiet --python .lowest/bin/python --resolution lowest-direct --editable '.[aws]'
	$(BIN)/uv pip install --quiet --python .lowest/bin/python $(foreach name,psutil pytest pytest-timeout hypothesis,$(name)==$(call pinned,$(name)))
	SHARDWRIGHT_TEST_COLD=1 .lowest/bin/pytest -m slow tests/scale/test_whole_path.py $(ARGS)

# The tests of what reads Beam's graph, or runs on Beam's own runner. ARGS=tests runs them all.
BEAM_TESTS := tests/project/test_golden.py tests/transforms/test_own_pipeline.py
BEAM_TESTS += $(foreach name,beam_contract dataflow hosts local_runner runners,tests/scale/test_$(name).py)

test-newest-beam: .venv/.dev tools .tools/beam-$(NEWEST_BEAM)
	PYTHONPATH="$(CURDIR)/.tools/beam-$(NEWEST_BEAM)" $(MAKE) test ARGS="$(or $(ARGS),$(BEAM_TESTS))"

test-prism: .venv/.dev tools .tools/prism/prism
	$(BIN)/pytest -m prism

test-flink: .venv/.dev
	mvn --quiet --batch-mode dependency:copy -Dartifact=$(FLINK_JAR) -DoutputDirectory=.tools/flink
	$(BIN)/pytest -m flink

# Ultralytics is under the AGPL, so it is only a check, in an environment of its own.
test-ultralytics: .venv/.dev .bench/ultralytics/.ready
	$(BIN)/pytest tests/ultralytics_check/check_exports.py $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Without micromamba, the tests that need an S3 server are skipped.
tools:
	@if [ ! -x .tools/seaweedfs/bin/weed ] && command -v micromamba >/dev/null; then \
	  micromamba create --quiet --yes --prefix "$(CURDIR)/.tools/seaweedfs" --channel conda-forge seaweedfs=4.18; \
	fi

# Beam alone. On PYTHONPATH, it is found before the pinned one.
.tools/beam-%: | $(BIN)/uv
	$(call install,$(BIN),--no-deps --target $@ apache-beam==$*)

# Prism listens on every interface and has no option for it, so that one line is changed before the build.
.tools/prism/prism:
	rm -rf $(@D) && mkdir -p $(@D)/source
	go mod download $(PRISM_MODULE)
	cd "$$(go env GOMODCACHE)/$(PRISM_MODULE)" && cp -R go go.mod go.sum "$(CURDIR)/$(@D)/source"
	chmod -R u+w $(@D)/source
	sed -i.old 's/Sprintf(":%d", port)/Sprintf("127.0.0.1:%d", port)/' $(PRISM_SERVER)
	grep -q '"127.0.0.1:%d"' $(PRISM_SERVER)
	cd $(@D)/source && go build -buildvcs=false -o ../prism ./go/cmd/prism
	rm -rf $(@D)/source

PEERS := img2dataset ray readers sahi supervision cleanlab

# Said before anything is installed.
ifneq ($(filter bench bench-quick,$(MAKECMDGOALS)),)
ifeq ($(PHOTOS),)
$(error Name a folder of JPEG photos, with a folder for each class: make $(MAKECMDGOALS) PHOTOS=path)
endif
endif

bench bench-quick: .venv/.dev $(foreach name,plain $(PEERS),.bench/$(name)/.ready)
	$(BIN)/python benchmarks/run_all.py "$(PHOTOS)" $(if $(filter bench-quick,$@),--quick) $(ARGS)

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv

.venv/.base: pyproject.toml constraints.txt | $(BIN)/uv
	$(call install,$(BIN),--constraint constraints.txt --editable .)
	touch $@

# The demo starts its servers as the tests do, which takes pytest.
.venv/.cluster: pyproject.toml constraints.txt | $(BIN)/uv
	$(call install,$(BIN),--constraint constraints.txt --editable '.[aws,dask]' pytest)
	touch $@ .venv/.base

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/uv
	$(call install,$(BIN),--constraint constraints.txt --editable '.[dev]')
	touch $@ .venv/.base .venv/.cluster

# No timed run should have to compile a library.
.bench/%: export UV_COMPILE_BYTECODE = 1

# As a user installs it. Beam imports every optional library that it finds, which slows each start in .venv.
.bench/plain/.ready: pyproject.toml constraints.txt | $(BIN)/uv
	$(PYTHON) -m venv $(@D)
	$(call install,$(@D)/bin,--constraint constraints.txt --editable . psutil)
	touch $@

# What each of the other environments holds.
img2dataset_needs := img2dataset==1.47.0
ray_needs := 'ray[data]==2.61.0' pillow==13.0.0 webdataset==1.0.2
readers_needs := --constraint constraints.txt tensorflow-cpu tensorflow-datasets importlib_resources
readers_needs += torch torchvision simplejpeg opencv-python-headless grain array-record spdl==0.8.0
sahi_needs := --constraint constraints.txt sahi==0.12.8
supervision_needs := --constraint constraints.txt supervision==0.34.3 opencv-python-headless
cleanlab_needs := cleanlab==2.9.0
ultralytics_needs := --constraint constraints.txt ultralytics-opencv-headless==8.4.190

.bench/%/.ready: constraints.txt | $(BIN)/uv
	$(PYTHON) -m venv $(@D)
	$(call install,$(@D)/bin,$($*_needs))
	touch $@

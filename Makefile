PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
STUBS ?= client
PROTOS := $(wildcard protos/neuroserve/v1/*.proto)
DATA ?= $(HOME)/.cache/neuroserve/data
SETS := $(addprefix $(DATA)/,tumor-slices glioma lower-grade healthy no-tumor-pictures)
SHIPPED := server/neuroserve_server/models/shipped/brain-tumor

.PHONY: demo test test-cluster lint stubs bundle comparison benchmark

demo: $(VENV)/installed-test  ## Analyze a simulated scan, and write its picture to out/demo
	$(BIN)/neuroserve demo --out out/demo

test: $(VENV)/installed-test
	OMP_NUM_THREADS=1 $(BIN)/pytest

test-cluster: $(VENV)/installed-dev  ## The image in real pods; docs/deployment.md lists what it needs
	tests/cluster/build-image.sh build/images
	IMAGES=build/images tests/cluster/run.sh $(BIN)/pytest tests/cluster/pods.py -rP

lint: $(VENV)/installed-dev  ## Needs buf on PATH
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	buf lint protos
	rm -rf build/stubs && mkdir -p build/stubs && $(MAKE) stubs STUBS=build/stubs
	diff -r -x __init__.py -x __pycache__ build/stubs/neuroserve/v1 client/neuroserve/v1

stubs: $(VENV)/installed-dev
	PATH="$(abspath $(BIN)):$$PATH" python -m grpc_tools.protoc -Iprotos $(PROTOS) \
		--python_out=$(STUBS) --grpc_python_out=$(STUBS) \
		--mypy_out=quiet:$(STUBS) --mypy_grpc_out=quiet:$(STUBS)

bundle: $(VENV)/installed-dev  ## Rebuild the shipped model from the data sets in DATA
	$(BIN)/neuroserve-train fit $(SETS) --sequence t1c --out $(SHIPPED) --checkpoints build/checkpoints \
		--steps 7000 --refit-steps 14400 --close-ups 13000 --batch-size 24 --learning-rate 1e-3
	$(BIN)/neuroserve-train evaluate $(SETS) --models $(SHIPPED) --sequence t1c --record

comparison: $(VENV)/installed-dev  ## Refresh docs/comparison.md for the shipped model
	$(BIN)/neuroserve-train compare $(DATA)/tumor-slices --sequence t1c --models shipped --out build/comparison
	cp build/comparison/comparison.md docs/

benchmark: $(VENV)/installed-bench build/peers/kserve build/peers/triton  ## Beside the peers; Linux only
	$(BIN)/hf download --quiet facebook/dinov2-small model.safetensors
	unshare --net --map-root-user sh -c 'ip link set lo up && $(BIN)/python -m benchmarks.peers build/peers $(OPTIONS)'

build/peers/kserve: PEER := kserve==0.21.0
build/peers/triton: PEER := nvidia-pytriton==0.7.0
build/peers/%:
	$(PYTHON) -m venv $@
	$@/bin/pip install --quiet $(PEER) onnxruntime opencv-python-headless pillow || { rm -r $@; false; }

$(VENV)/installed-%: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@

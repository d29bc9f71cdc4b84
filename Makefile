PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
PROTOC := $(BIN)/python -m grpc_tools.protoc -Isrc src/netbrew/schemas/caffe.proto

.PHONY: bench demo test test-quick lint services proto lock

demo: $(INSTALLED)
	mkdir -p demo-out
	$(BIN)/python examples/shapes/draw.py demo-out/shapes.tar.gz
	NETBREW_HOME=demo-out/home $(BIN)/netbrew train demo-out/shapes.tar.gz \
		--solver examples/shapes/solver.prototxt --out demo-out/model

test: $(INSTALLED) services
	$(BIN)/python -m compileall -q src flows tasks schemas deployments
	$(BIN)/pytest -n 3 --dist loadgroup --no-loadscope-reorder

test-quick: $(INSTALLED)
	$(BIN)/pytest -m "not slow and not services"

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	mkdir -p build/proto
	$(PROTOC) --python_out=build/proto --pyi_out=build/proto
	diff build/proto/netbrew/schemas/caffe_pb2.py schemas/caffe_pb2.py
	diff build/proto/netbrew/schemas/caffe_pb2.pyi schemas/caffe_pb2.pyi

# PostgreSQL and SeaweedFS, for the tests. Without micromamba, they use those on PATH or skip.
services:
	@if [ ! -x .tools/services/bin/weed ] && command -v micromamba >/dev/null; then \
		micromamba create -y -q -p "$(CURDIR)/.tools/services" -c conda-forge postgresql seaweedfs; fi

TORCH ?= .tools/torch/bin/python
CAFFE ?= .tools/caffe

bench: $(INSTALLED) $(TORCH) $(CAFFE)/bin/caffe
	$(BIN)/python -m benchmarks.training --torch $(TORCH) --caffe $(CAFFE) $(BENCH)
	$(BIN)/python -m benchmarks.fine_tuning --torch $(TORCH)
	$(BIN)/python -m benchmarks.predict --caffe $(CAFFE)

.tools/torch/bin/python:
	$(PYTHON) -m venv .tools/torch
	.tools/torch/bin/pip install -q torch==2.13.0 numpy transformers || { rm -rf .tools/torch; false; }

$(CAFFE)/bin/caffe:
	scripts/install-caffe "$(abspath $(CAFFE))"

proto: $(INSTALLED)
	$(PROTOC) --python_out=src --pyi_out=src

lock: $(INSTALLED)
	$(BIN)/pip install -q uv
	$(BIN)/uv pip compile -q pyproject.toml --extra dev --extra gpu --universal --python-version 3.11 \
		--no-header --no-annotate -o constraints.txt

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]'
	touch $@

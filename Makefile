# `make demo` and `make test` each set up all that they need on Debian 12 or Ubuntu 24.04.

PYTHON ?= python3
TORCH ?= torch
VENV ?= .venv

.PHONY: build demo test lint clean

build: $(VENV)/python-api
	cmake --preset dev -DFUSEWRIGHT_TESTS=OFF
	cmake --build --preset dev
	install build/dev/bin/fusewright $(VENV)/bin/fusewright

demo: build
	$(VENV)/bin/fusewright generate examples/int4_linear.py --output build/demo/module.py --report build/demo/report.json

lint: $(VENV)/installed-for-tests
	$(VENV)/bin/python scripts/lint

test: $(VENV)/installed-for-tests $(VENV)/python-api lint
	cmake --preset dev
	cmake --build --preset dev
	install build/dev/bin/fusewright $(VENV)/bin/fusewright
	build/dev/bin/unit_tests --gtest_brief=1
	$(VENV)/bin/pytest --numprocesses $$(nproc) --maxprocesses 4

$(VENV)/installed: scripts/system-packages.txt
	scripts/install-system-packages
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install "$(TORCH)" numpy onnx onnxscript
	touch $@

$(VENV)/python-api: $(VENV)/installed pyproject.toml $(wildcard python/fusewright/*.py)
	$(VENV)/bin/pip install --no-deps --config-settings=wheel.cmake=false .
	touch $@

$(VENV)/installed-for-tests: $(VENV)/installed scripts/test-packages.txt scripts/python-packages.txt
	scripts/install-system-packages scripts/test-packages.txt
	$(VENV)/bin/pip install --requirement scripts/python-packages.txt
	$(VENV)/bin/pip install --upgrade --target $(VENV)/jetpack-6 'nvidia-cuda-nvrtc-cu12==12.2.*'
	touch $@

clean:
	rm -rf build dist

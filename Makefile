# `make demo` and `make test` each set up all that they need on Debian 12 or Ubuntu 24.04.

PYTHON ?= python3
TORCH ?= torch
VENV ?= .venv

.PHONY: build demo test lint setup clean

build: setup
	cmake --preset dev
	cmake --build --preset dev
	install build/dev/bin/fusewright $(VENV)/bin/fusewright

demo: build
	$(VENV)/bin/fusewright generate examples/int4_linear.py --output build/demo/module.py --report build/demo/report.json

lint: setup
	$(VENV)/bin/python scripts/lint

test: build lint
	build/dev/bin/unit_tests --gtest_brief=1
	$(VENV)/bin/pytest --numprocesses auto --maxprocesses 4

setup: $(VENV)/installed

$(VENV)/installed: scripts/system-packages.txt scripts/python-packages.txt
	scripts/install-system-packages
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install "$(TORCH)" --requirement scripts/python-packages.txt
	touch $@

clean:
	rm -rf build dist

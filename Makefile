PYTHON ?= python3
VENV ?= .venv
export CMAKE_BUILD_PARALLEL_LEVEL ?= $(shell nproc)

PACKAGE_INPUTS := CMakeLists.txt pyproject.toml \
	$(shell find cmake include python src -name __pycache__ -prune -o -type f -print)

.PHONY: setup demo test test-cpp test-python sanitize lint format bench clean
.NOTPARALLEL:

setup: $(VENV)/.opscope-installed

$(VENV)/.requirements-installed: requirements-dev.txt scripts/setup.sh
	scripts/setup.sh $(PYTHON) $(VENV)
	@touch $@

$(VENV)/.opscope-installed: $(VENV)/.requirements-installed $(PACKAGE_INPUTS)
	@echo "Building opscope"
	$(VENV)/bin/python -m pip install --quiet --no-build-isolation --no-deps --force-reinstall \
		--config-settings build-dir=build/package-$(notdir $(VENV)) .
	$(VENV)/bin/opscope doctor
	@touch $@

demo: setup
	$(VENV)/bin/opscope run -o build/demo --force examples/train_gpt2.py

test: test-cpp test-python

test-cpp: setup
	cmake --preset dev && cmake --build --preset dev && ctest --preset dev

test-python: setup
	$(VENV)/bin/python -m pytest

sanitize: setup
	cmake --preset asan && cmake --build --preset asan && ctest --preset asan
	cmake --preset tsan && cmake --build --preset tsan && ctest --preset tsan

lint: setup
	scripts/lint.sh $(VENV)

format: setup
	git ls-files -co --exclude-standard '*.cpp' '*.h' | xargs clang-format -i
	$(VENV)/bin/ruff check --quiet --fix --select I
	$(VENV)/bin/ruff format

bench: setup
	$(VENV)/bin/python bench/run.py

clean:
	rm -rf build

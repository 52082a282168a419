PYTHON ?= python3
VENV ?= .venv
PRESET ?= dev
export CMAKE_BUILD_PARALLEL_LEVEL ?= $(shell nproc)

PACKAGE_INPUTS := CMakeLists.txt pyproject.toml \
	$(shell find cmake include python src -name __pycache__ -prune -o -type f -print)

.PHONY: setup demo test test-cpp test-python test-wheel test-gpu sanitize lint format bench \
	sweep bench-gpu wheel clean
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
	cmake --preset $(PRESET) && cmake --build --preset $(PRESET) && ctest --preset $(PRESET)

test-python: setup
	$(VENV)/bin/python -m pytest $(TESTS)

sweep: setup
	$(VENV)/bin/python tests/python/sweep.py

# Into dist, for $(PYTHON). Needs no torch.
wheel:
	scripts/build_wheel.sh $(PYTHON)

test-wheel: setup wheel
	$(VENV)/bin/python -m pytest tests/install

# These two need no network: they use $(PYTHON)'s torch, and a wheel from dist.
test-gpu:
	PYTHON=$(PYTHON) scripts/check_gpu.sh

bench-gpu:
	scripts/with_wheel.sh $(PYTHON) bench/gpu.py

sanitize: setup
	scripts/install_packages.sh clang libclang-rt-dev
	cmake --preset asan -DPython_EXECUTABLE=$(abspath $(VENV))/bin/python
	cmake --build --preset asan && ctest --preset asan
	$(VENV)/bin/python -m pytest tests/asan
	cmake --preset tsan && cmake --build --preset tsan && ctest --preset tsan
	$(VENV)/bin/python -m pytest tests/tsan

lint: setup
	scripts/lint.sh $(VENV)

format: setup
	git ls-files -co --exclude-standard '*.cpp' '*.h' | xargs clang-format -i
	$(VENV)/bin/ruff check --quiet --fix --select I
	$(VENV)/bin/ruff format
	scripts/lint_page.sh $(VENV) --fix

bench: setup
	@failed=0; for part in run truth predictions sampling inductor importer export tracer inference; do \
		$(VENV)/bin/python bench/$$part.py || failed=1; done; \
		$(VENV)/bin/python bench/distributed.py scale overhead || failed=1; exit $$failed

clean:
	rm -rf build

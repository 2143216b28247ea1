# Each target sets up what it needs in a local virtual environment.

PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
CYTHON := $(shell find forestkit -name '*.pyx' -o -name '*.px[di]')
SOURCES := setup.py pyproject.toml $(CYTHON) $(shell find forestkit -name '*.h')
PLUGINS := $(dir $(wildcard plugins/*/pyproject.toml))
SANITIZED := $(abspath build/sanitized)
# The tests that work the compiled code hardest, and those that lean most on other libraries.
KERNEL_TESTS := adaboost boosting_options bucket_shortcuts categories coding criteria dependence \
	detection detector_training forest_options frozen_header gradients histograms importance inputs \
	lambdarank leaf_rows prediction pruning regression_losses shap sparse split_search storage \
	target_statistics wide_buckets
INSTALL_TESTS := columns docs estimators frames from_model parity progress stacking storage \
	to_formats training_control
tests_named = $(abspath $(filter $(1:%=tests/test_%.py),$(wildcard tests/*.py)))

.PHONY: demo test test-instruction-sets test-arm test-plugins layers lint docs sanitize test-install race clean

demo: $(VENV)/installed
	$(BIN)/python examples/demo.py

test: $(VENV)/installed
	$(BIN)/python -m pytest -n auto

# `make test` uses the best instruction set that this machine runs. These are the others.
test-instruction-sets: $(VENV)/installed
	for isa in $$($(BIN)/python -c 'from forestkit._native import _cpu; print(*_cpu.supported()[:-1])'); do \
		FORESTKIT_ISA=$$isa $(BIN)/python -m pytest -q -n auto $(call tests_named,$(KERNEL_TESTS)) || exit; \
	done

# The frozen header's tests compile a plugin, and the emulated system has no compiler.
test-arm: $(VENV)/installed
	VENV=$(VENV) .ci/arm $(call tests_named,$(filter-out frozen_header,$(KERNEL_TESTS)) team)

test-plugins: $(VENV)/installed
	$(BIN)/pip install -q --no-build-isolation $(addprefix ./,$(PLUGINS))
	for plugin in $(PLUGINS); do $(BIN)/pytest -q $$plugin/tests || exit; done

# import-linter reads only Python, so in a copy each Cython file becomes a module of its imports.
layers: $(VENV)/installed
	$(BIN)/pip install -q import-linter
	rm -rf build/layers && mkdir -p build/layers
	tar -cf - pyproject.toml $$(find forestkit -name '*.py') | tar -xf - -C build/layers
	@for file in $(CYTHON); do sed -nE -e 's/^ *(from forestkit) c?(import [^(]*)$$/\1 \2/p' \
		-e 's/^ *(from|c?import) (forestkit\.[[:alnum:]_.]*).*/import \2/p' \
		$$file >> build/layers/$${file%.*}.py; done
	cd build/layers && $(BIN)/lint-imports --no-cache --no-logo

lint: layers
	$(BIN)/pip install -q cython-lint mypy ruff
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	git ls-files '*.pyx' '*.pxd' '*.pxi' | PATH="$(BIN):$$PATH" xargs cython-lint
	$(BIN)/mypy
	$(BIN)/mypy $(dir $(shell git ls-files 'plugins/*/py.typed'))

# The manual and the API reference, as a site in build/docs. A warning is an error.
docs: $(VENV)/installed
	$(BIN)/pip install -q furo myst-parser sphinx
	rm -rf build/docs docs/reference
	$(BIN)/sphinx-build -q --fail-on-warning --conf-dir docs . build/docs
	cp build/docs/README.html build/docs/index.html

# Tests under the address and undefined-behaviour sanitizers. Needs GCC on Linux.
sanitize: $(VENV)/installed
	FORESTKIT_SANITIZE=1 \
	FORESTKIT_BUILD_ISAS=$$($(BIN)/python -c 'import forestkit; print(forestkit.instruction_set)') \
		$(BIN)/python setup.py -q build --build-base $(SANITIZED) --build-lib $(SANITIZED)/lib
	cd $(SANITIZED)/lib && PYTHONPATH=$$PWD PYTHONMALLOC=malloc ASAN_OPTIONS=detect_leaks=0 \
		LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so)" \
		$(BIN)/python -m pytest -q -n auto --capture=sys $(call tests_named,$(KERNEL_TESTS))

# Tests against a wheel built from the sdist, and installed away from the checkout.
test-install:
	away=$$(mktemp -d) && trap 'rm -rf "$$away"' EXIT && \
	$(PYTHON) -m venv "$$away" && "$$away/bin/pip" install -q build && \
	"$$away/bin/python" -m build --outdir "$$away" . > "$$away/build.log" && \
	"$$away/bin/pip" install -q "$$(echo "$$away"/*.whl)[test]" && \
	cd "$$away" && bin/python -m forestkit && bin/python -m pytest -q $(call tests_named,$(INSTALL_TESTS))

# forestkit against its peers; RACE="--data FOLDER" adds real data sets.
race: $(VENV)/installed
	$(BIN)/pip install -q -r asv_benches/requirements.txt
	$(BIN)/python -m asv_benches.race $(RACE)

$(VENV)/installed: $(SOURCES)
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -e '.[test]'
	touch $@

clean:
	rm -rf $(VENV) build docs/reference forestkit.egg-info
	find forestkit -name '*.so' -delete

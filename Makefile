# Each target creates .venv and installs what it needs on first use.
PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
BIN := .venv/bin
PACKAGES := app assets backend components

MODELS := relu leaky_relu prelu swish hard_swish mish dyrelu_a dyrelu_b dyrelu_c sk frn_tlu groupnorm
NEW_WEIGHTS := $(MODELS:%=build/weights/%.safetensors)

.PHONY: run test lint bench load browser weights surveys example labs lab-normalisation lab-overconfidence

run: .venv/app-installed
	$(BIN)/dynalens serve $(ARGS)

# Browser tests mostly wait, so two processes of one thread each are quicker than one of two.
# In file order they come first, and the short tests even out the end.
test: browser
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder $(ARGS)

# mypy and import-linter cannot follow the editable install, so they get symlinks under the package name.
lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p .venv/typed/dynalens && ln -sf $(addprefix ../../../,$(PACKAGES)) .venv/typed/dynalens/
	PYTHONPATH=.venv/typed $(BIN)/lint-imports --no-cache
	MYPYPATH=.venv/typed $(BIN)/mypy $(addprefix -p dynalens.,$(PACKAGES))

bench: browser
	$(BIN)/pip install -q -e '.[bench]'
	$(BIN)/python -m benchmarks.layers
	$(BIN)/python -m benchmarks.tracing
	$(BIN)/python -m benchmarks.analyses
	$(BIN)/python -m benchmarks.dataset_statistics
	$(BIN)/python -m benchmarks.directory_throughput
	$(BIN)/python -m benchmarks.training
	$(BIN)/python -m benchmarks.labs
	$(BIN)/python -m benchmarks.commands
	$(BIN)/python -m benchmarks.browser
	$(BIN)/python -m benchmarks.pages

load: browser
	$(BIN)/python -m benchmarks.load_test $(ARGS)

# The bundled files are replaced only after every model has finished training.
weights: $(NEW_WEIGHTS)
	mv $^ assets/weights/
	$(BIN)/python -m tests.support.reference_outputs $(MODELS)
	$(MAKE) surveys ARGS=
	@echo 'One lab has figures of the old weights: make lab-overconfidence DIGITS=path PHOTOS=path ARGS=--no-retrain'

surveys: .venv/app-installed
	$(if $(PHOTOS),,$(error Set the image directory: make surveys PHOTOS=path))
	$(BIN)/python -m dynalens.backend.scripts.build_statistics "$(PHOTOS)" $(ARGS)

example: .venv/dev-installed
	$(if $(PHOTOS),,$(error Set the directory of house numbers: make example PHOTOS=path))
	mkdir -p build
	$(BIN)/dynalens compare "$(PHOTOS)" --size 48 --crop 0.7 --no-flip --epochs 5 --rate 0.004 --out build/example --force
	cp build/example/results.json assets/example_comparison.json

# In parallel with one thread each, which is faster for such small models.
labs: .venv/app-installed
	$(if $(and $(DIGITS),$(PHOTOS)),,$(error Set both directories: make labs DIGITS=path PHOTOS=path))
	OMP_NUM_THREADS=1 $(MAKE) -j2 lab-normalisation lab-overconfidence

lab-normalisation: .venv/app-installed
	$(BIN)/python -m dynalens.backend.scripts.build_normalization_results "$(DIGITS)"

lab-overconfidence: .venv/app-installed
	$(BIN)/python -m dynalens.backend.scripts.build_overconfidence_results "$(DIGITS)" "$(PHOTOS)" $(ARGS)

build/weights/%.safetensors: | .venv/app-installed
	$(if $(PHOTOS),,$(error Set the image directory: make weights PHOTOS=path))
	$(BIN)/python -m dynalens.backend.training.shipped "$(PHOTOS)" $* $@.part --force $(ARGS)
	mv $@.part $@

browser: .venv/dev-installed
	@command -v chromium >/dev/null || $(BIN)/playwright install --no-shell chromium || { \
	  echo "No test browser could be downloaded. Install the system package 'chromium' and try again." >&2; exit 1; }

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 14) or sys.exit("Dynalens needs Python 3.14 or later: make PYTHON=/path/to/python")'
	$(PYTHON) -m venv .venv

.venv/app-installed: pyproject.toml requirements.txt | $(BIN)/pip
	$(BIN)/pip install -e .
	touch $@

.venv/dev-installed: pyproject.toml requirements.txt | $(BIN)/pip
	$(BIN)/pip install -e '.[dev]'
	touch $@ .venv/app-installed

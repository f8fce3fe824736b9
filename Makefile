PYTHON ?= python$(shell cat .python-version)
export PATH := $(CURDIR)/.venv/bin:$(PATH)
STUDY ?= lib/sparsesurg/phantom/study
SEEDS ?= 3
BASE_URL ?= https://github.com
BIN := .venv/bin
READY := .venv/installed

.PHONY: all test integration lint sample lab experiments bench gpu notebooks

all: $(READY)  ## Run the pipeline, then print the headline scores
	@$(BIN)/dvc repro --all-pipelines  # the same stages, but dvc.lock is parsed once, not twice
	@for report in runs/*/report; do \
		echo; cat "$$report/summary.txt"; echo "Report: $(CURDIR)/$$report/index.html"; \
	done

test: $(READY)
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

integration: $(READY)  ## The paper profile, the editors in JupyterLab, and Label Studio if LABEL_STUDIO names it
	$(BIN)/pytest tests/integration

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

sample: $(READY)  ## Fetch the Cholec sample, and run every notebook on it
	test -f data/cholec/videos.csv || $(BIN)/sparsesurg sample data/cholec --base-url "$(BASE_URL)"
	for name in features tasot timestamps active_masks surgmint report; do \
		$(BIN)/sparsesurg run $$name --study data/cholec --out runs/cholec/$$name || exit; \
	done

lab: $(READY)  # kernels inherit OpenMP's settings, which importing sparsesurg makes
	$(BIN)/python -c 'import sparsesurg, jupyterlab.labapp as lab; lab.main()'

experiments: $(READY)  ## The results and the ledger, on STUDY or STUDIES, or ONLY a part; resumable
	$(BIN)/sparsesurg experiments experiments.yaml --params params.yaml --seeds $(SEEDS) \
		$(or $(STUDIES:%=--study %),--study "$(STUDY)") $(ONLY:%=--only '%') --out runs/experiments

bench: $(READY)  ## Time each stage beside its peer, or ONLY some; BUSY names notebooks
	@# The CRF's baseline needs a C++ compiler, and a newer Cython than it asks for.
	-$(BIN)/pip install --quiet cython setuptools && $(BIN)/pip install --quiet --no-build-isolation pydensecrf2
	$(BIN)/sparsesurg run benchmarks --study "$(STUDY)" --out runs/benchmarks \
		$(if $(ONLY),--set only='$(ONLY)') $(if $(BUSY),--set busy='$(BUSY)')

gpu: $(READY)  ## Check a GPU against the CPU, and time it beside plain PyTorch
	$(BIN)/sparsesurg run gpu --study "$(STUDY)" --out runs/gpu

notebooks: $(READY)  ## Bring each .ipynb up to date with its .py
	$(BIN)/jupytext --quiet --to ipynb --update notebooks/*.py

$(READY): pyproject.toml .python-version
	test -x $(BIN)/$(notdir $(PYTHON)) || $(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --editable '.[dev]'
	touch $@

PYTHON ?= python3
BIN := .venv/bin
INSTALL := -m pip install --quiet --constraint constraints.txt
DOCUMENTS := README.md docs/study.md

.PHONY: run test test-slow lint paper docs bench constraints

run: .venv/.base  ## three losses at three seeds, on generated retinas
	$(BIN)/python -m workbench.sweep loss=cce_dice,focal,focal_tversky

test: .venv/.dev
	$(BIN)/pytest -q --numprocesses 2 --dist loadscope -m "not slow"

test-slow: .venv/.dev .venv-nnunet/.installed  ## kills, Ray, SLURM, nnU-Net and the longer how-tos
	WORKBENCH_NNUNET_PYTHON=$(CURDIR)/.venv-nnunet/bin/python \
		$(BIN)/pytest -q --numprocesses 2 --dist worksteal -m slow

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

paper: .venv/.base  ## rewrite the docs' tables, figures and numbers from the published records
	$(BIN)/workbench paper $(DOCUMENTS) $(FLAGS)

docs: .venv/.dev  ## rewrite the reference pages from the code, and build the manual in site/
	$(BIN)/python docs/generate.py $(FLAGS)
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build

# FIVES=FOLDER times real images, not generated ones. HIPPOCAMPUS=FOLDER adds training in 3-D.
bench: .venv/.dev .venv-peer/.installed .venv-nnunet/.installed
	$(BIN)/python benchmarks/training.py .venv-peer/bin/python $(FIVES)
	$(if $(HIPPOCAMPUS),$(BIN)/python benchmarks/volumes.py .venv-nnunet/bin/python $(HIPPOCAMPUS))
	$(BIN)/python benchmarks/sweeps.py $(FIVES)
	for name in own_trainer skeleton distances score_command compare_command xpress sandbox breadth; do \
		$(BIN)/python benchmarks/$$name.py || exit 1; done

constraints:
	{ head -n 1 constraints.txt; $(BIN)/pip freeze --exclude-editable | sed 's/+cpu//'; } > pins
	mv pins constraints.txt

.venv/.base: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python $(INSTALL) --editable .
	touch $@

.venv/.dev: .venv/.base
	$(BIN)/python $(INSTALL) --editable ".[dev,ray,slurm,monai,dicom,hub,tensorboard,mlflow,wandb]"
	touch $@

.venv-peer/.installed:
	$(PYTHON) -m venv .venv-peer
	.venv-peer/bin/pip install --quiet $$(grep '^torch==' constraints.txt) pyplatypus==0.8.0a46
	touch $@

.venv-nnunet/.installed:
	$(PYTHON) -m venv .venv-nnunet
	.venv-nnunet/bin/pip install --quiet $$(grep '^torch==' constraints.txt) nnunetv2==2.8.1
	touch $@

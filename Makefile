PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL ?= $(BIN)/python -m pip install --quiet

# The demo's judge, the benchmark's copy of Topical-Chat, and further flags for a target's main command.
JUDGE ?= local
DATA ?= build/topical-chat
FLAGS ?=
DEMO_SET := calibration/demo
DEMO := build/demo

.PHONY: demo test lint docs bench

# Exit codes 1 and 3 are decisions, and the demo shows whichever is true. Only 2 and above 3 are failures.
DECIDED := || case $$? in 1|3) ;; *) exit 2 ;; esac

CALIBRATE_DEMO := $(BIN)/calibrant calibrate $(DEMO_SET)/rubric.yaml --scores $(DEMO)/results.jsonl \
	--labels $(DEMO_SET)/labels.csv

# The fitted judge has a record of its own, or the next demo would score with its heads from the start.
demo: $(VENV)/.$(if $(filter local local/%,$(JUDGE)),local,core)
	@printf '\n%s\n\n' '1. Score: what $(JUDGE) makes of 120 support replies, with no labels.'
	$(BIN)/calibrant score $(DEMO_SET)/rubric.yaml $(DEMO_SET)/items.jsonl --judge $(JUDGE) $(FLAGS) \
		--record $(DEMO)/unfitted.json --out $(DEMO)/results.jsonl $(DECIDED)
	@printf '\n%s\n\n' '2. Unfitted: how far it agrees with the labels. They are model-labelled, not by people.'
	$(CALIBRATE_DEMO) --record $(DEMO)/unfitted.json $(DECIDED)
	@printf '\n%s\n\n' '3. Fitted: what it learns from those labels, measured on replies left out of each fit.'
	$(CALIBRATE_DEMO) --fit --record $(DEMO)/fitted.json $(DECIDED)

# Many tests wait on a server, so three processes keep two cores busy. Threads within them would only spin.
test: $(VENV)/.dev
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder $(FLAGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict src
	$(BIN)/lint-imports

docs: $(VENV)/.core
	$(BIN)/python docs/commands.py

bench: $(VENV)/.dev
	test -f $(DATA)/items.jsonl || $(BIN)/calibrant data topical-chat --out $(DATA)
	$(BIN)/python -m benchmarks.throughput --data $(DATA) $(FLAGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: TARGET := .
$(VENV)/.local: TARGET := .[local]
$(VENV)/.dev: TARGET := .[local,embeddings,label,report,parquet,cluster,dev]
$(VENV)/.core $(VENV)/.local $(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(INSTALL) --editable '$(TARGET)'
	@touch $@

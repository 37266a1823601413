PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL ?= $(BIN)/python -m pip install --quiet

# The demo's judge, the benchmark's copy of Topical-Chat, and further flags for a target's main command.
JUDGE ?= local
DATA ?= build/topical-chat
FLAGS ?=
EXAMPLE := calibration/example
DEMO := build/demo

.PHONY: demo test lint docs bench

# Exit codes 1 and 3 are decisions, and the demo shows whichever is true. Only 2 and above 3 are failures.
DECIDED := || case $$? in 1|3) ;; *) exit 2 ;; esac

demo: $(VENV)/.$(if $(filter local local/%,$(JUDGE)),local,core)
	$(BIN)/calibrant score support-reply $(EXAMPLE)/items.jsonl --judge $(JUDGE) $(FLAGS) \
		--record $(DEMO)/record.json --out $(DEMO)/results.jsonl $(DECIDED)
	$(BIN)/calibrant calibrate support-reply --scores $(DEMO)/results.jsonl --labels $(EXAMPLE)/labels.csv \
		--record $(DEMO)/record.json $(DECIDED)

test: $(VENV)/.dev
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder $(FLAGS)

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
$(VENV)/.dev: TARGET := .[local,embeddings,improve,label,report,parquet,cluster,dev]
$(VENV)/.core $(VENV)/.local $(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(INSTALL) --editable '$(TARGET)'
	@touch $@

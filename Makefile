PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL ?= $(BIN)/python -m pip install --quiet

# The demo's judge, the benchmark's copy of Topical-Chat, and further flags for a target's main command.
JUDGE ?= local
DATA ?= build/topical-chat
FLAGS ?=
DEMO_SET := rubric.yaml items.jsonl labels.csv
DEMO := build/demo

.PHONY: demo test test-firefox lint docs bench trl

# A step of the demo. Exit codes 1 and 3 are decisions, and it shows whichever is true. Others are failures.
STEP = @echo '$$ calibrant $(strip $(1))'; cd $(DEMO) && $(abspath $(BIN))/calibrant $(1) \
	|| case $$? in 1|3) ;; *) exit 2 ;; esac
SCORE := score rubric.yaml items.jsonl --judge $(JUDGE) $(FLAGS)

# It works on a copy, and starts with no record. The cache stays, so a second run takes seconds.
demo: $(VENV)/.$(if $(filter local local/%,$(JUDGE)),local,core)
	@rm -rf $(DEMO)/calibration && mkdir -p $(DEMO) && cp $(addprefix calibration/demo/,$(DEMO_SET)) $(DEMO)
	@printf '\n%s\n\n' '1. Score 120 support replies. So far, the pass rate is only the word of the judge.'
	$(call STEP,$(SCORE) --out results.jsonl)
	@printf '\n%s\n\n' '2. Calibrate: test the judge against labels, and correct it where that helps.'
	$(call STEP,calibrate rubric.yaml --scores results.jsonl --labels labels.csv)
	@printf '\n%s\n\n' '3. Gate the release: at least 80% of the replies must pass.'
	$(call STEP,$(SCORE) --min-pass-rate 0.8)

# Many tests wait on a server, so three processes keep two cores busy. Threads within them would only spin.
test: $(VENV)/.dev
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder $(FLAGS)

test-firefox: $(VENV)/.dev
	TEST_BROWSER=firefox $(BIN)/python -m pytest tests/browser $(FLAGS)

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

trl: $(VENV)/.dev
	$(INSTALL) trl
	$(BIN)/python -m benchmarks.trl_step

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: TARGET := .
$(VENV)/.local: TARGET := .[local]
$(VENV)/.dev: TARGET := .[local,embeddings,label,report,parquet,cluster,dev]
$(VENV)/.core $(VENV)/.local $(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(INSTALL) --editable '$(TARGET)'
	@touch $@

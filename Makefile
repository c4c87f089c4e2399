PYTHON ?= python3
VENV ?= .venv
# The files or tests for `make test` to run. Empty means all.
TESTS =
PIP = $(VENV)/bin/python -m pip install --quiet --disable-pip-version-check -c constraints.txt

.PHONY: install app demo test quick lint

install: $(VENV)/.installed

app: $(VENV)/.installed
	$(VENV)/bin/undercut serve

demo: $(VENV)/.installed
	$(VENV)/bin/undercut demo --out demo

test: $(VENV)/.testable
	$(VENV)/bin/python -m pytest -n auto --dist loadfile -q $(TESTS)

quick: $(VENV)/.testable
	$(VENV)/bin/python -m pytest -n auto --dist loadfile -q -m "not slow"

lint: $(VENV)/.complete
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(PIP) -e .
	touch $@

# Most of pandas, torch and transformers is never imported, and compiling it all takes over a minute.
$(VENV)/.testable: $(VENV)/.installed
	$(PIP) --no-compile -e '.[test]'
	touch $@

$(VENV)/.complete: $(VENV)/.installed
	$(PIP) --no-compile -e '.[test,dev,cluster,rl,llm]'
	touch $@ $(VENV)/.testable

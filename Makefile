.PHONY: setup test

setup:
	python3 -m venv .venv
	.venv/bin/pip install -q -c constraints.txt -e ".[dev]"

test: setup
	.venv/bin/pytest

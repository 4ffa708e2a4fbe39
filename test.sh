#!/usr/bin/env bash
# Sets up .venv with the pinned versions, then runs the linters and the tests. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")"

[ -x .venv/bin/python ] || python3 -m venv .venv
export PATH="$PWD/.venv/bin:$PATH"
pip install --quiet --constraint .ci/versions.txt uv
uv pip install --quiet --compile-bytecode --python .venv/bin/python --constraint .ci/versions.txt \
  --editable ".[pandas,neural,logs,live,fleet]" --group test

# With several test processes, the matrix libraries' own threads only get in each other's way.
export OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1
unset PYTHONDONTWRITEBYTECODE

ruff check .
ruff format --check --quiet .
mypy
pytest --numprocesses auto --maxprocesses 4 --dist loadfile "$@"

# shellcheck shell=bash
# The environment in which bridges/python is tested, type-checked and generated.

python3 -m venv "$RIG_DIR/python"
export TIFFIN_TEST_PYTHON="$RIG_DIR/python/bin/python"
"$TIFFIN_TEST_PYTHON" -m pip install --quiet uv==0.13.15
"$TIFFIN_TEST_PYTHON" -m uv pip install --quiet -r bridges/python/requirements-dev.txt -e bridges/python
# The deepagents CLI pins an older deepagents, and most of its dependencies serve its screen.
"$TIFFIN_TEST_PYTHON" -m uv pip install --quiet --no-deps deepagents-code==0.1.57

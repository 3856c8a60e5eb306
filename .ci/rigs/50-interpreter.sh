# shellcheck shell=bash
# What the code interpreter's tests run. It lands in /usr, so the host image has it.

apt_install python3-pandas python3-matplotlib python3-ipykernel

# The tools of .ci/lint-scripts. Only the two programs go on PATH, so that python3
# stays the machine's.
python3 -m venv "$RIG_DIR/lint"
"$RIG_DIR/lint/bin/pip" install --quiet -r .ci/lint-requirements.txt
mkdir -p "$RIG_DIR/lint-bin"
ln -s "$RIG_DIR"/lint/bin/{ruff,mypy} "$RIG_DIR/lint-bin"
PATH="$RIG_DIR/lint-bin:$PATH"
npm ci --silent --no-audit --no-fund --ignore-scripts

# shellcheck shell=bash
# The official Python client of the Model Context Protocol.

python3 -m venv "$RIG_DIR/mcp"
"$RIG_DIR/mcp/bin/pip" install --quiet --no-compile 'mcp>=1.24,<2'
export TIFFIN_TEST_MCP_PYTHON="$RIG_DIR/mcp/bin/python"

# shellcheck shell=bash
# What the examples run. Debian's packages land in /usr, so the host image has them.
# pandas and matplotlib come from 50-interpreter.sh.

examples_npm=(npm install --no-audit --no-fund --ignore-scripts --loglevel=error)
"${examples_npm[@]}" --prefix "$RIG_DIR/claude" @anthropic-ai/claude-code-linux-x64@2.1.358 @openai/codex@0.177.4 &
examples_claude=$!
"${examples_npm[@]}" --prefix examples/browser
apt_install chromium xvfb x11vnc x11-utils
wait "$examples_claude"

export TIFFIN_TEST_CLAUDE=$RIG_DIR/claude/node_modules/@anthropic-ai/claude-code-linux-x64/claude
export TIFFIN_TEST_CODEX=$RIG_DIR/claude/node_modules/.bin/codex

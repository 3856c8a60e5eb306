# shellcheck shell=bash
# What bridges/typescript needs beside the machine's Node 20: its own tools, Bun, and a
# Node 22 for Mastra. The three install at once.

typescript_tools=$RIG_DIR/typescript
mkdir -p "$typescript_tools"
npm_flags=(--no-audit --no-fund --ignore-scripts --loglevel=error)
typescript_installs=()

npm ci --prefix bridges/typescript "${npm_flags[@]}" &
typescript_installs+=($!)
npm install --prefix "$typescript_tools" "${npm_flags[@]}" @oven/bun-linux-x64-baseline@1.4.5 &
typescript_installs+=($!)
micromamba create --yes --quiet --prefix "$typescript_tools/node22" --channel conda-forge nodejs=22 &
typescript_installs+=($!)
for install in "${typescript_installs[@]}"; do wait "$install"; done

PATH="$PATH:$typescript_tools/node_modules/@oven/bun-linux-x64-baseline/bin"
export TIFFIN_TEST_NODE22=$typescript_tools/node22/bin/node

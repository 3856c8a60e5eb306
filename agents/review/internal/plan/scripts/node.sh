# shellcheck shell=sh
# The arguments are the package manager, and the npm package that holds it.
export npm_config_update_notifier=false npm_config_fund=false npm_config_audit=false
tools=$TIFFIN_SCRATCH/tools/$(printf %s "$2" | tr -c 'a-z0-9.' -)
if [ -n "$2" ] && command -v npm >/dev/null && { [ -d "$tools" ] || ! "$1" --version >/dev/null 2>&1; }; then
	[ -d "$tools" ] || npm install --prefix "$tools" -- "$2"
	export PATH="$tools/node_modules/.bin:$PATH"
fi

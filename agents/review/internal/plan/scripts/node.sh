# shellcheck shell=sh
# The arguments are the package manager, and the npm package that holds it.
export npm_config_update_notifier=false npm_config_fund=false npm_config_audit=false
if [ -n "$2" ] && command -v npm >/dev/null && ! "$1" --version >/dev/null 2>&1; then
	npm install --prefix "$TIFFIN_SCRATCH/$1" -- "$2"
	export PATH="$TIFFIN_SCRATCH/$1/node_modules/.bin:$PATH"
fi

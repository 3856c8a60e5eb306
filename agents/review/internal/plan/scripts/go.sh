# shellcheck shell=sh
command -v go >/dev/null || exit 0
export GOBIN="$TIFFIN_SCRATCH/bin"

# The tests' user would get empty caches in place of these, unless they go by other names.
if [ ! -e "$TIFFIN_SCRATCH/go-mod" ]; then
	modules=$(GOTOOLCHAIN=local go env GOMODCACHE)
	mkdir -p "$modules"
	ln -s "$modules" "$TIFFIN_SCRATCH/go-mod"
fi
export GOMODCACHE="$TIFFIN_SCRATCH/go-mod"

# The sandbox's copy of the host's build cache saves compiling the standard library.
if [ -n "${TIFFIN_HOST_CACHES:-}" ] && [ -d "${GOCACHE:-}" ] && [ ! -e "$TIFFIN_SCRATCH/go-build" ]; then
	chmod a+rwX "$GOCACHE" "$GOCACHE"/?? "$GOCACHE"/*.txt 2>/dev/null || true
	ln -s "$GOCACHE" "$TIFFIN_SCRATCH/go-build"
fi
if [ -e "$TIFFIN_SCRATCH/go-build" ]; then
	export GOCACHE="$TIFFIN_SCRATCH/go-build"
fi
export GOCACHE="${GOCACHE:-$TIFFIN_SCRATCH/cache/go-build}"

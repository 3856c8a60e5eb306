# shellcheck shell=sh
command -v go >/dev/null || exit 0
export GOCACHE="${GOCACHE:-$TIFFIN_SCRATCH/cache/go-build}"

# The host's module cache is a mount, so a fork would lack what is added to it. If
# it falls short, it becomes the first source of a cache of our own.
own=$TIFFIN_SCRATCH/go-mod
if [ "${GOMODCACHE:-}" != "$own" ] && ! GOPROXY=off go list -deps -test ./... >/dev/null 2>&1; then
	GOPROXY="file://$(GOTOOLCHAIN=local go env GOMODCACHE)/cache/download,$(GOTOOLCHAIN=local go env GOPROXY)"
	export GOPROXY GOMODCACHE="$own"
fi
export GOBIN="$TIFFIN_SCRATCH/bin" PATH="$TIFFIN_SCRATCH/bin:$PATH"

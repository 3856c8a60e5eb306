# shellcheck shell=sh
# The tests' user would get an empty CARGO_HOME in place of this one, unless it goes by another name.
if [ -d "${CARGO_HOME:-}" ] && [ ! -e "$TIFFIN_SCRATCH/cargo" ]; then
	ln -s "$CARGO_HOME" "$TIFFIN_SCRATCH/cargo"
fi
export CARGO_HOME="$TIFFIN_SCRATCH/cargo"

# shellcheck shell=sh
command -v cargo >/dev/null || exit 0

# The host's registry cache is a mount, so a fork would lack what is added to it.
cargo fetch --offline >/dev/null 2>&1 || export CARGO_HOME="$TIFFIN_SCRATCH/cargo"

# shellcheck shell=bash
# The toolchains of the repositories that the review agent's tests make, beside Go and Node.

python3 -c 'import pip, pytest' 2>/dev/null || apt_install python3-pip python3-pytest
cargo --version >/dev/null 2>&1 || apt_install cargo

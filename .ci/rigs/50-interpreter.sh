# shellcheck shell=bash
# What the code interpreter's tests run. It lands in /usr, so the host image has it.

apt_install python3-pandas python3-matplotlib python3-ipykernel
command -v node >/dev/null || apt_install nodejs npm

# shellcheck shell=bash
# The root file systems from which the tests make their images: a static BusyBox,
# and a Debian with its package managers. No container registry is needed.

apt_install busybox-static mmdebstrap uidmap

export TIFFIN_TEST_DEBIAN="$RIG_DIR/debian.tar"

mmdebstrap --quiet --variant=minbase \
	--include=python3,python3-pip,curl,git,ca-certificates,sudo \
	--dpkgopt='force-unsafe-io' \
	--dpkgopt='path-exclude=/usr/share/doc/*' \
	--dpkgopt='path-exclude=/usr/share/man/*' \
	--dpkgopt='path-exclude=/usr/share/locale/*' \
	bookworm "$TIFFIN_TEST_DEBIAN" http://deb.debian.org/debian
chmod a+r "$TIFFIN_TEST_DEBIAN"

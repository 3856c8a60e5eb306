# shellcheck shell=bash
# An emulator and a distribution's modular kernel, with which the firecracker
# backend's own RAM disk and disks boot, and the tools that check those files.

apt_install qemu-system-x86 e2fsprogs xz-utils kmod

# The package is only unpacked: installing it would build a RAM disk for this
# machine and change how it boots.
vm_package=$(apt-cache depends linux-image-cloud-amd64 | awk '$1 == "Depends:" && $2 ~ /^linux-image/ { print $2 }')
vm_release=${vm_package#linux-image-}
mkdir -p "$RIG_DIR/vm"
(cd "$RIG_DIR/vm" && apt-get download -qq "$vm_package" && dpkg-deb --extract ./*.deb .)
depmod --basedir "$RIG_DIR/vm" "$vm_release"

export TIFFIN_TEST_KERNEL="$RIG_DIR/vm/boot/vmlinuz-$vm_release"
export TIFFIN_TEST_MODULES="$RIG_DIR/vm/lib/modules/$vm_release"

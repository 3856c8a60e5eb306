#!/usr/bin/env bash
# Runs the firecracker backend's tests on a real Firecracker. Arguments go to the
# test binary, as in: real.sh -test.run 'TestRealConformance/limits'
#
#   TIFFIN_TEST_FIRECRACKER  the program, statically linked, as releases are
#   TIFFIN_TEST_JAILER       the jailer; by default the one beside it
#   TIFFIN_TEST_KERNEL       the machines' kernel; by default the last in /boot
#   TIFFIN_TEST_PACKAGE      another package to test on the same host
#
# Where the processor offers no virtualization, the tests run in a host that QEMU
# emulates, which does. That takes qemu-system-x86, busybox-static, cpio and kmod,
# and a kernel with KVM modules, such as Debian's linux-image-cloud-amd64.
set -euo pipefail
cd "$(dirname "$0")/../../.."

fail() {
	echo "$*" >&2
	exit 2
}

[[ -x ${TIFFIN_TEST_FIRECRACKER:-} ]] ||
	fail "set TIFFIN_TEST_FIRECRACKER to the absolute path of a program from https://github.com/firecracker-microvm/firecracker/releases"
kernel=${TIFFIN_TEST_KERNEL:-$(printf '%s\n' /boot/vmlinuz-* | sort -V | tail -n 1)}
[[ -r $kernel ]] || fail "set TIFFIN_TEST_KERNEL to a kernel that this user can read"
# A release has firecracker-v1.15.1-x86_64 and jailer-v1.15.1-x86_64.
name=$(basename "$TIFFIN_TEST_FIRECRACKER")
jailer=${TIFFIN_TEST_JAILER:-$(dirname "$TIFFIN_TEST_FIRECRACKER")/${name/firecracker/jailer}}
[[ -x $jailer && $jailer != "$TIFFIN_TEST_FIRECRACKER" ]] || jailer=
package=${TIFFIN_TEST_PACKAGE:-./adapters/firecracker}
args=(-test.v -test.timeout=2h -test.run='^TestReal' "$@")

# That /dev/kvm opens proves nothing.
if [[ -w /dev/kvm ]] && grep -qwE 'vmx|svm' /proc/cpuinfo; then
	TIFFIN_TEST_KERNEL=$kernel TIFFIN_TEST_JAILER=$jailer exec go test -count=1 -timeout=2h "$package" "${args[@]}"
fi

release=${kernel##*/vmlinuz-}
[[ -d /lib/modules/$release ]] || fail "there is no KVM here, and $kernel has no modules for an emulated host"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/root
mkdir -p "$root"/{bin,dev,proc,sys,tmp,top,lib/modules}
CGO_ENABLED=0 go test -c -ldflags=-s -o "$root/test" "$package"
CGO_ENABLED=0 go build -ldflags=-s -o "$root/guest" ./internal/guest/cmd/tiffin-guest
cp "$(command -v busybox)" "$root/bin/busybox"
cp "$TIFFIN_TEST_FIRECRACKER" "$root/firecracker"
[[ -z $jailer ]] || cp "$jailer" "$root/jailer"
cp "$kernel" "$root/vmlinuz"
cp -r "/lib/modules/$release" "$root/lib/modules/"

cat >"$root/init" <<'END'
#!/bin/busybox sh
/bin/busybox --install -s /bin
# Neither the jailer nor a sandbox can pivot away from the kernel's own root.
mount --bind / /top && cd /top && mount --move . / && exec chroot . /bin/sh /run-tests
END
cat >"$root/run-tests" <<END
mount -t devtmpfs dev /dev; mount -t proc proc /proc; mount -t sysfs sys /sys
mount -t cgroup2 cgroup /sys/fs/cgroup; mount -t tmpfs tmp /tmp
ip link set lo up
modprobe -a kvm-amd overlay
export PATH=/bin HOME=/tmp TIFFIN_GUEST=/guest TIFFIN_TEST_KERNEL=/vmlinuz
export TIFFIN_TEST_FIRECRACKER=/firecracker TIFFIN_TEST_JAILER=${jailer:+/jailer}
/test ${args[*]@Q}
echo \$? >/dev/ttyS1
reboot -f
END
chmod +x "$root/init"
(cd "$root" && find . | cpio --quiet -o -H newc -R 0:0 >"$work/initrd")

# The clock ticks steadily, since a host that sleeps until a one-shot timer can sleep
# for ever under emulated nesting.
qemu-system-x86_64 -accel tcg -cpu EPYC,+svm,+npt -m 8G -nodefaults -display none -no-reboot \
	-serial stdio -serial "file:$work/status" -kernel "$kernel" -initrd "$work/initrd" \
	-append 'console=ttyS0 quiet panic=-1 mitigations=off no_timer_check nohz=off highres=off' </dev/null 2> >(grep -v "TCG doesn't support" >&2)
[[ $(tr -dc 0-9 <"$work/status") == 0 ]]

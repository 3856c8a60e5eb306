package powercut

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tiffin-sandbox/tiffin/internal/testing/testrig"
)

// build makes $1/initrd, which loads the modules and moves to the disk, and $1/disk.
const build = `
set -eu
out=$1 busybox=$2 image=$3 tiffin=$4 modules=$5
cp -a "$image" "$out/root"
cp -a "$image" "$out/root/image"
cp -a "$image" "$out/ram"
chmod 755 "$out/root" "$out/root/image"
mkdir -p "$out"/root/dev "$out"/root/proc "$out"/root/sys "$out"/ram/dev "$out"/ram/disk
cp testdata/steps.sh "$out/root/steps.sh"
install -m 755 testdata/init.sh "$out/root/init"
install -m 755 "$tiffin" "$out/root/bin/tiffin"
TIFFIN_HOME=$out/home "$tiffin" guest "$out/root/bin/tiffin-guest"
chmod 755 "$out/root/bin/tiffin-guest"
mke2fs -q -t ext4 -d "$out/root" "$out/disk" 512M

echo '#!/bin/sh' >"$out/ram/init"
for module in $(modprobe -d "$modules/../../.." -S "${modules##*/}" -a --show-depends virtio_pci virtio_blk overlay |
	awk '$1 == "insmod" && !seen[$2]++ { print $2 }'); do
	cp "$module" "$out/ram/"
	echo "insmod /${module##*/}" >>"$out/ram/init"
done
echo 'mount -t devtmpfs dev /dev; mount -t ext4 /dev/vda /disk; exec switch_root /disk /init' >>"$out/ram/init"
chmod 755 "$out/ram/init"
cd "$out/ram" && find . | "$busybox" cpio -o -H newc >../initrd
`

// A machine is a disk, and what boots from it.
type machine struct {
	t                 *testing.T
	kernel, dir, user string
}

// boot runs one step of testdata/steps.sh, and returns the lines that it printed. With
// cutPower, the emulator is killed as soon as the step is done.
func (m machine) boot(step string, cutPower bool) (lines []string) {
	m.t.Helper()
	ctx, cancel := context.WithTimeout(m.t.Context(), 10*time.Minute)
	defer cancel()
	qemu := exec.CommandContext(ctx, "qemu-system-x86_64", "-accel", "tcg", "-m", "1G",
		"-nodefaults", "-display", "none", "-no-reboot", "-serial", "stdio",
		"-kernel", m.kernel, "-initrd", filepath.Join(m.dir, "initrd"),
		"-drive", "if=virtio,format=raw,cache=unsafe,file="+filepath.Join(m.dir, "disk"),
		"-append", "console=ttyS0 quiet panic=-1 mitigations=off no_timer_check STEP="+step+" USER="+m.user)
	qemu.Stderr = m.t.Output()
	console, err := qemu.StdoutPipe()
	if err == nil {
		err = qemu.Start()
	}
	if err != nil {
		m.t.Fatal(err)
	}
	const done = "the step is done"
	for scanner := bufio.NewScanner(console); scanner.Scan(); {
		lines = append(lines, scanner.Text())
		if cutPower && scanner.Text() == done {
			cancel()
		}
	}
	if err := qemu.Wait(); !slices.Contains(lines, done) {
		m.t.Fatalf("the step %q ended with %v:\n%s", step, err, strings.Join(lines, "\n"))
	}
	return lines
}

func TestSandboxesOutliveTheMachine(t *testing.T) {
	kernel, modules := os.Getenv("TIFFIN_TEST_KERNEL"), os.Getenv("TIFFIN_TEST_MODULES")
	if _, err := exec.LookPath("qemu-system-x86_64"); err != nil || kernel == "" || modules == "" {
		testrig.Missing(t, "it takes QEMU and a kernel, which .ci/rigs/40-vm.sh installs")
	}
	busybox, image, tiffin := testrig.BusyBox(t), testrig.BusyBoxRoot(t), testrig.Tiffin(t)
	for _, user := range []string{"root", "nobody"} {
		t.Run(user, func(t *testing.T) {
			t.Parallel()
			m := machine{t: t, kernel: kernel, dir: t.TempDir(), user: user}
			output, err := exec.CommandContext(t.Context(), "sh", "-c", build, "sh", m.dir, busybox, image, tiffin, modules).CombinedOutput()
			if err != nil {
				t.Fatalf("build the machine: %v\n%s", err, output)
			}

			lines := slices.Concat(m.boot("stop", true), m.boot("run", false), m.boot("check", false))
			for _, sandbox := range []string{"stopped", "running"} {
				before, after := report(lines, "before "+sandbox), report(lines, "after "+sandbox)
				if !strings.HasPrefix(before, "variable\nsecond\n52\n") || after != before {
					t.Errorf("the %s sandbox had:\n%s\nand then:\n%s", sandbox, before, after)
				}
			}
		})
	}
}

// report returns the lines that have a prefix, without it.
func report(lines []string, prefix string) string {
	var text strings.Builder
	for _, line := range lines {
		if rest, ok := strings.CutPrefix(line, prefix+": "); ok {
			text.WriteString(rest + "\n")
		}
	}
	return text.String()
}

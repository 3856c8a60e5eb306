package drivertest

import (
	"fmt"
	"net"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/tiffin-sandbox/tiffin/core"
)

// These look only for what the check itself put on the host.
var isolationChecks = []check{
	{"host files", checkHostFiles},
	{"host processes and environment", checkHostProcesses},
	{"host loopback", checkHostLoopback},
	{"other sandboxes", checkOtherSandboxes},
	{"signals to the guest", checkGuestSurvives},
}

// survey prints the arguments and environment of every process in sight.
const survey = "cat /proc/[0-9]*/cmdline /proc/[0-9]*/environ 2>/dev/null; env"

func checkHostFiles(t *trial) {
	b := t.shared()
	for _, dir := range []string{t.TempDir(), t.home.dir} {
		secret := filepath.Join(dir, unique())
		t.ok(os.WriteFile(secret, []byte("secret"), 0o644))
		name := filepath.ToSlash(secret[len(filepath.VolumeName(secret)):])
		for _, seen := range []string{name, "/../.." + name, "/proc/1/root" + name, "/proc/1/cwd/" + path.Base(name)} {
			b.refuses(core.Command{Script: `cat "$FILE"`, Env: map[string]string{"FILE": seen}})
			if data, err := b.Files.Read(t.ctx, seen); err == nil {
				t.Errorf("read %q from the host's %s", data, seen)
			}
		}
		_ = b.Files.Write(t.ctx, name, []byte("changed")) // where the image lets it
		data, err := os.ReadFile(secret)
		t.ok(err)
		t.equal("the host's file after a write to the same path inside", string(data), "secret")
	}
}

func checkHostProcesses(t *trial) {
	c := t.createInChild(core.Spec{})
	control := unique()
	seen := t.connect(c.id).output(core.Command{Script: survey, Env: map[string]string{"CONTROL": control}})
	t.contains("the survey", seen, "CONTROL="+control, "/cmdline")
	if strings.Contains(seen, c.marker) {
		t.Error("the sandbox sees the arguments or environment of the process that created it")
	}
}

func checkHostLoopback(t *trial) {
	listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	t.ok(err)
	defer listener.Close()
	port := listener.Addr().(*net.TCPAddr).Port

	b := t.shared()
	if sockets := b.sh("cat /proc/net/tcp"); strings.Contains(sockets, fmt.Sprintf(":%04X ", port)) {
		t.Errorf("the sandbox sees the host's port %d:\n%s", port, sockets)
	}
	b.refuses(core.Command{
		Script: `if command -v nc >/dev/null; then nc -w 2 127.0.0.1 $PORT; else bash -c ': >/dev/tcp/127.0.0.1/$PORT'; fi`,
		Env:    map[string]string{"PORT": strconv.Itoa(port)},
	})
	t.ok(listener.SetDeadline(time.Now().Add(100 * time.Millisecond)))
	if conn, err := listener.Accept(); err == nil {
		_ = conn.Close()
		t.Error("the sandbox reached a port on the host's loopback")
	}
}

func checkOtherSandboxes(t *trial) {
	marker := unique()
	other := t.create(core.Spec{Env: map[string]string{"SECRET": marker}})
	p := other.start(core.Exec("sh", "-c", "sleep 600; :", marker))
	files := []string{other.path(marker), "/tmp/" + marker, "/dev/shm/" + marker}
	other.output(core.Exec("touch", files...))
	t.contains("its own survey", other.sh(survey), marker)

	b := t.shared()
	if strings.Contains(b.sh(survey), marker) {
		t.Error("one sandbox sees the processes or environment of another")
	}
	for _, file := range files {
		t.equal("exit code of test -e "+file, b.run(core.Exec("test", "-e", file)).ExitCode, 1)
	}
	t.fails("another sandbox's process", errOf(b.Commands.Get(t.ctx, p.ID())), core.ErrNotFound)
}

func checkGuestSurvives(t *trial) {
	b := t.create(core.Spec{})
	// With no processes of its own, these signals would go to the host's.
	if ours, err := os.Readlink("/proc/self/ns/pid"); err == nil && b.info().Isolation == core.SharedKernel {
		if theirs := b.sh("readlink /proc/self/ns/pid"); strings.TrimSpace(theirs) == ours {
			t.Fatal("the sandbox shares the host's PID namespace")
		}
	}
	b.run(core.Shell("for signal in TERM INT HUP QUIT ABRT SEGV BUS ILL USR1 PIPE STOP KILL; do kill -$signal 1; done"))
	b.answers()

	victim := b.start(core.Exec("sleep", "600"))
	b.run(core.Shell("kill -9 -1"))
	t.equal("another command", b.wait(victim).Signal, core.SIGKILL)
	b.answers()
	t.ok(b.Kill(t.ctx))
}

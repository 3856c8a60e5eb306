//go:build linux

package local_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/guest/jail"
	"github.com/tiffin-sandbox/tiffin/internal/testing/testrig"
)

func TestSystemCalls(t *testing.T) {
	// With no filter, each of these would succeed or fail with another error, so the
	// lack of a capability cannot pass for the filter.
	tests := []struct {
		name string
		call []uintptr
		want unix.Errno
	}{
		{"getpid", []uintptr{unix.SYS_GETPID}, 0},
		{"an IPv4 socket", []uintptr{unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_STREAM}, 0},
		{"the current personality", []uintptr{unix.SYS_PERSONALITY, 0xffffffff}, 0},
		{"reading a limit of the guest", []uintptr{unix.SYS_PRLIMIT64, 1, unix.RLIMIT_NOFILE}, 0},

		{"unshare", []uintptr{unix.SYS_UNSHARE}, unix.EPERM},
		{"unshare with a guessed key", []uintptr{unix.SYS_UNSHARE, 0, 0, 0, 0, 0, 1}, unix.EPERM},
		{"clone of a user namespace", []uintptr{unix.SYS_CLONE, unix.CLONE_NEWUSER | unix.CLONE_FS}, unix.EPERM},
		{"clone3", []uintptr{unix.SYS_CLONE3}, unix.ENOSYS},
		{"setns", []uintptr{unix.SYS_SETNS, 9999}, unix.EPERM},
		{"mount", []uintptr{unix.SYS_MOUNT}, unix.EPERM},
		{"umount2", []uintptr{unix.SYS_UMOUNT2}, unix.EPERM},
		{"open_tree", []uintptr{unix.SYS_OPEN_TREE}, unix.EPERM},
		{"fsconfig", []uintptr{unix.SYS_FSCONFIG}, unix.EPERM},
		{"keyctl", []uintptr{unix.SYS_KEYCTL, 9999}, unix.EPERM},
		{"add_key", []uintptr{unix.SYS_ADD_KEY}, unix.EPERM},
		{"request_key", []uintptr{unix.SYS_REQUEST_KEY}, unix.EPERM},
		{"bpf", []uintptr{unix.SYS_BPF, 9999}, unix.EPERM},
		{"perf_event_open", []uintptr{unix.SYS_PERF_EVENT_OPEN}, unix.EPERM},
		{"io_uring_setup", []uintptr{unix.SYS_IO_URING_SETUP}, unix.EPERM},
		{"userfaultfd", []uintptr{unix.SYS_USERFAULTFD, 1}, unix.EPERM},
		{"kcmp", []uintptr{unix.SYS_KCMP}, unix.EPERM},
		{"pidfd_getfd", []uintptr{unix.SYS_PIDFD_GETFD}, unix.EPERM},
		{"get_mempolicy", []uintptr{unix.SYS_GET_MEMPOLICY}, unix.EPERM},
		{"quotactl", []uintptr{unix.SYS_QUOTACTL}, unix.EPERM},
		{"no address randomisation", []uintptr{unix.SYS_PERSONALITY, 0x40000}, unix.EPERM},
		{"a vsock socket", []uintptr{unix.SYS_SOCKET, unix.AF_VSOCK, unix.SOCK_STREAM}, unix.EAFNOSUPPORT},
		{"a packet socket", []uintptr{unix.SYS_SOCKET, unix.AF_PACKET, unix.SOCK_RAW}, unix.EAFNOSUPPORT},
		{"setting a limit of the guest", []uintptr{unix.SYS_PRLIMIT64, 1, unix.RLIMIT_NOFILE, 1}, unix.EPERM},
		{"a call newer than the filter", []uintptr{unix.SYS_LISTMOUNT}, unix.ENOSYS},
		{"an x32 call", []uintptr{0x40000000 | unix.SYS_GETPID}, unix.ENOSYS},
	}
	var orders []string
	for _, test := range tests {
		orders = append(orders, "syscall "+strings.Trim(fmt.Sprint(test.call), "[]"))
	}
	results := strings.Fields(outputOf(t, withProbe(t), core.Exec(probePath, orders...)))
	if len(results) != len(tests) {
		t.Fatalf("got %d results for %d calls", len(results), len(tests))
	}
	for i, test := range tests {
		if got, _ := strconv.Atoi(results[i]); unix.Errno(got) != test.want {
			t.Errorf("%s: got %q, want %q", test.name, unix.Errno(got), test.want)
		}
	}
}

func TestPrivileges(t *testing.T) {
	sb := testrig.Sandbox(t, core.Spec{})
	status := outputOf(t, sb, core.Exec("cat", "/proc/self/status"))
	const caps = "00000000000400fb" // chown, dac_override, fowner, fsetid, kill, setgid, setuid, sys_chroot
	for _, want := range []string{
		"CapPrm:\t" + caps, "CapEff:\t" + caps, "CapBnd:\t" + caps, "CapAmb:\t0000000000000000",
		"Seccomp:\t2", "SigIgn:\t0000000000000000", "SigBlk:\t0000000000000000",
	} {
		if !strings.Contains(status, want) {
			t.Errorf("a command's status lacks %q:\n%s", want, status)
		}
	}
	for _, file := range []string{"uid_map", "gid_map"} {
		for line := range strings.Lines(outputOf(t, sb, core.Exec("cat", "/proc/self/"+file))) {
			if strings.Fields(line)[1] == "0" {
				t.Errorf("%s has the host's root: %s", file, line)
			}
		}
	}
	for _, kind := range []string{"user", "mnt", "pid", "net", "ipc", "uts", "cgroup"} {
		host, err := os.Readlink("/proc/self/ns/" + kind)
		if inside := outputOf(t, sb, core.Exec("readlink", "/proc/self/ns/"+kind)); err != nil || inside == host {
			t.Errorf("the %s namespace is %s inside and %s outside (%v)", kind, inside, host, err)
		}
	}

	for script, want := range map[string]string{
		`ls /dev | xargs`:                                       "fd full null ptmx pts random shm stderr stdin stdout tty urandom zero",
		`ls /proc/self/fd | xargs`:                              "0 1 2 3", // the last is ls's own
		`cat /proc/cmdline /proc/keys 2>/dev/null; :`:           "",
		`ls -A /home /root | grep -v : | xargs`:                 "",
		`ls -A /sys /sys/devices/* /sys/fs | grep -v : | xargs`: "devices fs cpu cgroup",
		`for f in /proc/sys/kernel/hostname /usr/x /proc/1/mem; do (echo x >$f) 2>/dev/null && echo $f; done; :`: "",
		`for f in /etc/shadow /etc/machine-id /proc/1/environ; do cat $f 2>/dev/null && echo $f; done; :`:        "",
	} {
		if got := outputOf(t, sb, core.Shell(script)); got != want {
			t.Errorf("%s: got %q, want %q", script, got, want)
		}
	}
}

// The guest can open its own memory and the cgroup's files. No path may make it.
func TestGuestIsNoDeputy(t *testing.T) {
	sb, ctx := testrig.Sandbox(t, core.Spec{}), t.Context()
	outputOf(t, sb, core.Shell(`ln -s /proc/1/mem mem; ln -s /proc/self/exe exe; ln -s /proc/self/fd/2 log`))
	for _, name := range []string{"mem", "exe", "log", "/proc/1/maps", "/proc/self/root/etc/passwd"} {
		if _, err := sb.Files.Read(ctx, name); err == nil {
			t.Errorf("read %s", name)
		}
		if err := sb.Files.Chmod(ctx, name, 0o755); err == nil {
			t.Errorf("changed the mode of %s", name)
		}
		if err := sb.Files.Write(ctx, name, []byte("x")); err == nil {
			t.Errorf("wrote %s", name)
		}
	}
	for fd := 3; fd < 48; fd++ {
		dir := fmt.Sprint("/proc/self/fd/", fd)
		if _, err := sb.Files.List(ctx, dir); err == nil {
			t.Errorf("listed %s", dir)
		}
		if _, err := sb.Commands.Run(ctx, core.Command{Args: []string{"true"}, Dir: dir}); err == nil {
			t.Errorf("started a command in %s", dir)
		}
	}
	if res, err := sb.Commands.Run(ctx, core.Exec("/proc/self/exe")); err != nil || res.ExitCode != 126 {
		t.Errorf("running the guest's file: %+v, %v", res, err)
	}
}

func TestGuestSurvivesSignals(t *testing.T) {
	sb := testrig.Sandbox(t, core.Spec{})
	storm, err := sb.Commands.Start(t.Context(), core.Shell(`while :; do for s in {1..64}; do kill -$s 1; kill -URG 1; done; done`))
	if err != nil {
		t.Fatal(err)
	}
	for range 100 { // the guest blocks signals while it starts a command
		outputOf(t, sb, core.Exec("true"))
	}
	if err := storm.Kill(t.Context()); err != nil {
		t.Error(err)
	}
}

func TestGuestKeepsItsOOMScore(t *testing.T) {
	sb := testrig.Sandbox(t, core.Spec{})
	score := core.Exec("cat", "/proc/1/oom_score_adj")
	want := outputOf(t, sb, score)
	const direct = `for f in /proc/1/oom_{score_,}adj /proc/1/task/*/oom_score_adj; do (echo 15 >$f) 2>/dev/null && echo $f; done; :`
	if got := outputOf(t, sb, core.Shell(direct)); got != "" {
		t.Errorf("wrote %s", got)
	}
	res, err := sb.Commands.Run(t.Context(), core.Shell(`echo 999 >/proc/$(ls /proc/1/task | tail -1)/oom_score_adj && sleep 60`))
	if err != nil || res.Signal != core.SIGKILL || !strings.Contains(res.Stderr, "oom_score_adj") {
		t.Errorf("by way of a thread: %+v, %v", res, err)
	}
	if got := outputOf(t, sb, score); got != want {
		t.Errorf("the score went from %s to %s", want, got)
	}
}

func TestKillRemovesAnyTree(t *testing.T) {
	client := testrig.Client(t)
	sb, err := client.Create(t.Context(), core.Spec{})
	if err != nil {
		t.Fatal(err)
	}
	outputOf(t, sb, core.Shell(`d=$(printf 'd/%.0s' {1..500}); mkdir -p $d locked/in; touch $d/f locked/in/f; chmod 0 locked/in locked`))
	if ids, _ := jail.FindIDs(); !ids.Single() {
		outputOf(t, sb, core.Shell(`mkdir -m 700 theirs; touch theirs/f; chown -R 1000:1000 theirs`))
	}
	if err := sb.Kill(t.Context()); err != nil {
		t.Fatal(err)
	}
	if left, err := os.ReadDir(filepath.Join(client.Home(), "local", "sandboxes")); err != nil || len(left) > 0 {
		t.Errorf("left %v (%v)", left, err)
	}
}

package docker_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/guest/confine"
	"github.com/tiffin-sandbox/tiffin/internal/testing/testrig"
)

// connect returns a handle that has a relay of its own.
func connect(t *testing.T, client *core.Client, id string) *core.Sandbox {
	t.Helper()
	sb, err := client.Connect(t.Context(), id)
	if err != nil {
		t.Fatal(err)
	}
	return sb
}

func TestPrivileges(t *testing.T) {
	t.Parallel()
	sb := create(t, open(t, core.Options{}), core.Spec{})
	var caps uint64
	for _, c := range confine.WorkloadCaps {
		caps |= 1 << c
	}
	want := fmt.Sprintf("CapPrm:\t%016x\nCapEff:\t%016[1]x\nCapBnd:\t%016[1]x\nNoNewPrivs:\t1", caps)
	if got := sh(t, sb, "grep -E '^(Cap(Prm|Eff|Bnd)|NoNewPrivs)' /proc/self/status"); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
	if got := sh(t, sb, "ip -o addr | grep -v ': lo ' || true; ip route"); got != "" {
		t.Errorf("the sandbox has a network: %s", got)
	}
}

func TestGuestIsOutOfReach(t *testing.T) {
	t.Parallel()
	client := open(t, core.Options{})
	// The image brings a guest of its own, and a link in place of its folder.
	sb := create(t, client, core.Spec{Image: archive(t, testrig.Image(t, v1.Config{}, testrig.BusyBoxLayer(t), testrig.Layer(t,
		testrig.Dir("dev", 0o755), testrig.Symlink("dev/.tiffin", "/opt"), testrig.Dir("opt", 0o755), testrig.File("opt/guest", "false"),
	)))})
	sh(t, sb, "cd /dev/.tiffin && test -x guest && test ! -L /dev/.tiffin")
	for _, script := range []string{
		"echo >>/dev/.tiffin/guest", "rm /dev/.tiffin/guest", "chmod 0 /dev/.tiffin/guest", "touch /dev/.tiffin/new",
		"mv /dev/.tiffin /dev/moved", "mv /dev /moved", "umount /dev/.tiffin",
		"readlink /proc/1/fd/2", `cd "$(dirname "$(grep -l 'rela[y]' /proc/[0-9]*/cmdline | head -n 1)")" || exit 0; readlink fd/0`,
	} {
		if res, err := sb.Commands.Run(t.Context(), core.Shell(script)); err != nil || res.ExitCode == 0 {
			t.Errorf("%s: %+v, %v, want a failure", script, res, err)
		}
	}
	if sb.Files.Write(t.Context(), "/dev/.tiffin/guest", nil) == nil || sb.Files.Remove(t.Context(), "/dev/.tiffin/guest") == nil {
		t.Error("the guest changed its own file")
	}
	if got := sh(t, sb, "/dev/.tiffin/guest relay 2>/dev/null | wc -c"); got != "0" {
		t.Errorf("the guest sent %s bytes to a relay that the workload started", got)
	}
	sh(t, connect(t, client, sb.ID()), "true")
}

func TestFullProcessTable(t *testing.T) {
	t.Parallel()
	const limit = 32
	client := open(t, core.Options{})
	sb := create(t, client, core.Spec{Limits: core.Limits{PIDs: limit}})
	setting := func() string { return cli(t, "inspect", "--format={{.HostConfig.PidsLimit}}", "tiffin-"+sb.ID()) }
	before := setting()
	var last *core.Process
	for count := 0; ; count++ {
		p, err := sb.Commands.Start(t.Context(), core.Exec("sleep", "600"))
		if err != nil {
			fails(t, err, core.ErrLimit, "")
			if count < limit/2 || count > limit {
				t.Fatalf("%d processes fit in a limit of %d", count, limit)
			}
			break
		}
		last = p
	}

	other := connect(t, client, sb.ID())
	if after := setting(); after != before {
		t.Errorf("the container's limit went from %s to %s", before, after)
	}
	if err := other.Files.Write(t.Context(), "note", []byte("kept")); err != nil {
		t.Fatal(err)
	}
	for _, err := range []error{other.Pause(t.Context()), other.Resume(t.Context()), last.Kill(t.Context())} {
		if err != nil {
			t.Error(err)
		}
	}
}

func TestForkBomb(t *testing.T) {
	t.Parallel()
	sb := create(t, open(t, core.Options{}), core.Spec{
		Image: archive(t, testrig.DebianImage(t)), Limits: core.Limits{PIDs: 64, CPUs: 0.5}, // bash tries a failed fork again
	})
	res, err := sb.Commands.Run(t.Context(), core.Command{
		Script: "f() { while :; do f & done; }; f 2>/dev/null & exec sleep 600", Timeout: 2 * time.Second,
	})
	if err != nil || !res.TimedOut {
		t.Fatalf("got %+v, %v, want a timeout", res, err)
	}
	if m, err := sb.Metrics(t.Context()); err != nil || m.Processes != 0 {
		t.Errorf("got %+v, %v, want no process left", m, err)
	}
	sh(t, sb, "true")
}

func TestStoppedRelay(t *testing.T) {
	t.Parallel()
	sb := create(t, open(t, core.Options{}), core.Spec{})
	sh(t, sb, "kill -STOP -1")
	sh(t, sb, "true")
}

func TestCauseOfStop(t *testing.T) {
	t.Parallel()
	client := open(t, core.Options{})
	// wakes checks that a sandbox still has its file, and says why it stopped.
	wakes := func(t *testing.T, sb *core.Sandbox, reason string) {
		t.Helper()
		if got := sh(t, sb, "cat note"); got != "kept" || !strings.Contains(sb.LastStop().Reason, reason) {
			t.Errorf("it holds %q after %+v, want a stop that says %q", got, sb.LastStop(), reason)
		}
	}
	for command, reason := range map[string]string{"stop": "container was stopped", "restart": "restarted"} {
		t.Run(command, func(t *testing.T) {
			sb := create(t, client, core.Spec{})
			sh(t, sb, "printf kept >note")
			cli(t, command, "tiffin-"+sb.ID())
			wakes(t, sb, reason)
		})
	}
	t.Run("idle", func(t *testing.T) {
		sb := create(t, client, core.Spec{IdleTimeout: time.Second})
		sh(t, sb, "printf kept >note")
		cli(t, "wait", "tiffin-"+sb.ID())
		wakes(t, sb, "it was idle for 1s")
	})
	t.Run("memory", func(t *testing.T) {
		sb := create(t, client, core.Spec{Limits: core.Limits{Memory: 32 << 20}})
		sh(t, sb, "printf kept >note")
		// The guest itself fills these, and no process can be killed to free them.
		var err error
		for _, name := range []string{"/dev/shm/a", "/dev/b", "/dev/c", "/dev/d"} {
			if err = sb.Files.Write(t.Context(), name, make([]byte, 15<<20)); err != nil {
				break
			}
		}
		fails(t, err, core.ErrStopped, "out of memory")
		fails(t, err, core.ErrOutOfMemory, "out of memory")
		wakes(t, sb, "out of memory")
	})
}

func TestPausedByDocker(t *testing.T) {
	t.Parallel()
	client := open(t, core.Options{})
	sb := create(t, client, core.Spec{})
	cli(t, "pause", "tiffin-"+sb.ID())
	fails(t, errOf(client.Connect(t.Context(), sb.ID())), core.ErrPaused, "docker unpause")
	cli(t, "unpause", "tiffin-"+sb.ID())
	sh(t, sb, "true")
}

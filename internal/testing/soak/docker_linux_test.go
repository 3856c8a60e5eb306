package soak

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/testing/testrig"
)

// A daemon is a dockerd of the test's own. It has its own socket, folders and network
// namespace, so it leaves the machine and any other daemon alone.
type daemon struct {
	t         *testing.T
	dir, host string
	cmd       *exec.Cmd
}

func newDaemon(t *testing.T) *daemon {
	if _, err := exec.LookPath("dockerd"); err != nil || os.Geteuid() != 0 {
		testrig.Missing(t, "it takes root and dockerd, which .ci/rigs/20-docker.sh installs")
	}
	dir := get(os.MkdirTemp("", "soak"))(t) // short, for the sockets in it
	d := &daemon{t: t, dir: dir, host: "unix://" + dir + "/socket"}
	t.Cleanup(func() {
		d.stop()
		// containerd loses track of a shim that it was starting or ending when it stopped.
		eventually(t, func() error {
			left := descendants(t, 0)
			for _, p := range left {
				if !p.zombie {
					_ = unix.Kill(p.pid, unix.SIGKILL)
				}
			}
			return none("processes", left)
		})
		for _, pattern := range []string{"%s/*", "%s", "*/%s/*", "*/%s"} { // on cgroup v2, and on v1
			for _, path := range get(filepath.Glob("/sys/fs/cgroup/" + fmt.Sprintf(pattern, filepath.Base(dir))))(t) {
				_ = unix.Rmdir(path) // most are not folders
			}
		}
		if t.Failed() {
			log, _ := os.ReadFile(filepath.Join(dir, "log"))
			t.Logf("the daemon's log ends:\n%s", log[max(0, len(log)-1500):])
		}
		_ = unix.Unmount(filepath.Join(dir, "data"), unix.MNT_DETACH) // with live-restore, the daemon may leave it
		must(t, os.RemoveAll(dir))
	})
	d.start(true)
	return d
}

// start returns once the daemon answers. With liveRestore, containers outlive it.
func (d *daemon) start(liveRestore bool) {
	t, in := d.t, func(name string) string { return filepath.Join(d.dir, name) }
	must(t, os.WriteFile(in("config"), get(json.Marshal(map[string]any{
		"hosts": []string{d.host}, "data-root": in("data"), "exec-root": in("run"), "pidfile": in("pid"),
		"deprecated-key-path": in("key"), "containerd-namespace": strings.ToLower(filepath.Base(d.dir)),
		"bridge": "none", "iptables": false, "ip-forward": false, "ip-masq": false,
		"exec-opts": []string{"native.cgroupdriver=cgroupfs"}, "cgroup-parent": "/" + filepath.Base(d.dir),
		"live-restore": liveRestore, "shutdown-timeout": 1,
	}))(t), 0o600))
	log := get(os.OpenFile(in("log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600))(t)
	defer log.Close()
	d.cmd = exec.Command("dockerd", "--config-file", in("config"))
	d.cmd.Stderr, d.cmd.SysProcAttr = log, &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET, Pdeathsig: unix.SIGTERM}
	must(t, d.cmd.Start())
	eventually(t, func() error { return errOf(d.containers()) })
}

func (d *daemon) stop() {
	if d.cmd != nil && d.cmd.Process != nil {
		_ = d.cmd.Process.Signal(unix.SIGTERM)
		_ = d.cmd.Wait() // its log says what went wrong
	}
}

func (d *daemon) containers() ([]string, error) {
	output, err := exec.Command("docker", "--host", d.host, "ps", "--all", "--format", "{{.Names}}:{{.State}}").Output()
	return strings.Fields(string(output)), err
}

func isGuest(p process) bool { return p.name == "guest" }

func TestRestartedDockerd(t *testing.T) {
	d, random := newDaemon(t), newRandom(3)
	image := "archive:" + testrig.OCIArchive(t, testrig.BusyBoxImage(t), "tiffin.test/soak:1")
	s := newSite(t, role{Docker: d.host, Image: image})

	// While containers outlive the daemon, a restart is only a dropped stream.
	witness := get(s.host.Create(s.ctx, core.Spec{Image: image}))(t)
	lasting := get(witness.Commands.Start(s.ctx, core.Command{Script: "echo before; cat", OpenStdin: true}))(t)
	c := s.serve()
	s.endure(c, 2, func() {
		for i := 0; i < size(1, 10) && !t.Failed(); i++ {
			time.Sleep(upTo(random, 3*time.Second))
			repeats := c.repeats.Load()
			d.stop()
			eventually(t, func() error { // or a restart could fit between two calls
				if c.repeats.Load() == repeats {
					return errors.New("no call has missed the daemon")
				}
				return nil
			})
			d.start(true)
		}
		must(t, errors.Join(lasting.Write(s.ctx, []byte("after")), lasting.CloseStdin(s.ctx)))
		if res := get(lasting.Wait(s.ctx))(t); res.Stdout != "before\nafter" {
			t.Errorf("a command that ran throughout gave %+v", res)
		}
		must(t, witness.Kill(s.ctx))
	})
	must(t, none("containers", get(d.containers())(t)))

	// Otherwise the sandbox stops and says so, and keeps its files.
	sb := get(s.host.Create(s.ctx, core.Spec{Image: image}))(t)
	must(t, sb.Files.Write(s.ctx, "note", []byte("kept")))
	snapshot := get(sb.Snapshot(s.ctx, core.SnapshotOptions{}))(t)
	command := get(sb.Commands.Start(s.ctx, core.Exec("sleep", "600")))(t)
	if !slices.ContainsFunc(descendants(t, d.cmd.Process.Pid), isGuest) {
		t.Error("the census does not see a live guest")
	}
	d.stop()
	d.start(false)
	if _, err := command.Wait(s.ctx); !errors.Is(err, core.ErrStopped) {
		t.Errorf("a command got %v, want the sandbox stopped", err)
	}
	if note, err := sb.Files.Read(s.ctx, "note"); string(note) != "kept" {
		t.Errorf("the sandbox holds %q: %v", note, err)
	}
	next := get(s.host.Create(s.ctx, core.Spec{Image: snapshot.ID}))(t)
	if note, err := next.Files.Read(s.ctx, "note"); string(note) != "kept" {
		t.Errorf("the snapshot holds %q: %v", note, err)
	}
	must(t, errors.Join(sb.Kill(s.ctx), next.Kill(s.ctx), s.host.RemoveSnapshot(s.ctx, snapshot.ID)))
	s.wantNothingLeft()
	must(t, none("containers", get(d.containers())(t)))
	eventually(t, func() error {
		return none("guests", slices.DeleteFunc(descendants(t, 0), func(p process) bool { return !isGuest(p) }))
	})
}

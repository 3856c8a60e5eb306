package soak

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tiffin-sandbox/tiffin/internal/atomicfile"
)

// These count only what is the test's own, since other programs may have sandboxes.

// wantNothingLeft checks that one sweep removes all trace of sandboxes.
func (s *site) wantNothingLeft() {
	s.t.Helper()
	// The sweep spares a half-written record for a minute.
	for _, name := range get(filepath.Glob(filepath.Join(s.role.Home, "sandboxes", atomicfile.TempPattern)))(s.t) {
		must(s.t, os.Chtimes(name, time.Time{}, time.Now().Add(-time.Hour)))
	}
	get(s.host.Prune(s.ctx))(s.t)
	eventually(s.t, func() error {
		files := slices.DeleteFunc(s.contents(), func(name string) bool { return slices.Contains(s.files, name) })
		errs := []error{none("files", files), none("cgroups", s.cgroups()), none("mounts", s.mounts())}
		if s.role.Docker == "" { // the daemon has processes of its own
			errs = append(errs, none("processes", s.processes()))
		}
		return errors.Join(errs...)
	})
}

func none[T any](what string, left []T) error {
	if len(left) == 0 {
		return nil
	}
	return fmt.Errorf("%d %s are left: %v", len(left), what, left[:min(len(left), 10)])
}

// contents lists the state folder, but for the folders that give it its shape.
func (s *site) contents() (names []string) {
	_ = fs.WalkDir(os.DirFS(s.role.Home), ".", func(name string, entry fs.DirEntry, err error) error {
		if name == "server" {
			return fs.SkipDir // A server recounts what it keeps there.
		}
		if name == "local/lock" {
			return nil // The backend makes this one empty file when it first stacks a layer, and keeps it.
		}
		if err != nil || !entry.IsDir() || strings.Count(name, "/") > 1 {
			names = append(names, name)
		}
		return nil
	})
	return names
}

// mounts lists those beneath the state folder.
func (s *site) mounts() []string {
	lines := strings.Split(string(get(os.ReadFile("/proc/self/mountinfo"))(s.t)), "\n")
	return slices.DeleteFunc(lines, func(line string) bool { return !strings.Contains(line, s.role.Home+"/") })
}

// cgroups lists those that are named after a sandbox of the site.
func (s *site) cgroups() (paths []string) {
	_ = filepath.WalkDir("/sys/fs/cgroup", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			if _, id, _ := strings.Cut(strings.TrimSuffix(entry.Name(), ".scope"), "tiffin-"); s.ids.has(id) {
				paths = append(paths, path)
			}
		}
		return nil
	})
	return paths
}

type process struct {
	pid, parent int
	name        string
	zombie      bool
	resident    int // bytes
}

// processes lists the test's, but for the server.
func (s *site) processes() []process {
	if s.server == nil {
		return descendants(s.t, 0)
	}
	return descendants(s.t, s.server.pid)
}

// descendants lists this process's, but for one. It reaps the orphans that have
// ended, as init would.
func descendants(t *testing.T, except int) (found []process) {
	children := make(map[int][]process)
	for _, entry := range get(os.ReadDir("/proc"))(t) {
		if p, ok := readProcess(entry.Name()); ok {
			children[p.parent] = append(children[p.parent], p)
		}
	}
	for queue := children[os.Getpid()]; len(queue) > 0; queue = queue[1:] {
		switch p := queue[0]; {
		case p.pid == except:
		case p.zombie && p.parent == os.Getpid():
			_, _ = unix.Wait4(p.pid, nil, unix.WNOHANG, nil)
			fallthrough // its other threads may still be on their way out
		default:
			found = append(found, p)
		}
		queue = append(queue, children[queue[0].pid]...)
	}
	return found
}

func readProcess(name string) (p process, ok bool) {
	pid, err := strconv.Atoi(name)
	if err != nil {
		return p, false
	}
	stat, err := os.ReadFile("/proc/" + name + "/stat")
	end := bytes.LastIndexByte(stat, ')')
	if err != nil || end < 0 {
		return p, false
	}
	fields := strings.Fields(string(stat[end+1:]))
	parent, _ := strconv.Atoi(fields[1])
	pages, _ := strconv.Atoi(fields[21])
	return process{pid, parent, string(stat[bytes.IndexByte(stat, '(')+1 : end]), fields[0] == "Z", pages * os.Getpagesize()}, true
}

// An idWatch learns the id of each sandbox that is begun in a state folder, from the
// lock file that comes before all else.
type idWatch struct{ seen sync.Map }

func watchIDs(t *testing.T, home string) *idWatch {
	fd := get(unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK))(t)
	events, w := os.NewFile(uintptr(fd), "inotify"), new(idWatch)
	var reading sync.WaitGroup
	t.Cleanup(func() {
		_ = events.Close()
		reading.Wait()
	})
	get(unix.InotifyAddWatch(fd, filepath.Join(home, "sandboxes"), unix.IN_CREATE))(t)
	reading.Go(func() {
		for buf := make([]byte, 64<<10); ; {
			n, err := events.Read(buf)
			if err != nil {
				return
			}
			for rest := buf[:n]; len(rest) > 0; {
				if binary.NativeEndian.Uint32(rest[4:])&unix.IN_Q_OVERFLOW != 0 {
					t.Error("the census has missed some sandboxes")
				}
				end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(rest[12:])
				if id, _, ok := bytes.Cut(rest[unix.SizeofInotifyEvent:end], []byte(".lock")); ok {
					w.seen.Store(string(id), true)
				}
				rest = rest[end:]
			}
		}
	})
	return w
}

func (w *idWatch) has(id string) bool {
	_, ok := w.seen.Load(id)
	return ok
}

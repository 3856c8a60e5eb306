package soak

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	v1 "github.com/tiffin-sandbox/tiffin/bridges/proto/tiffin/v1"
	"github.com/tiffin-sandbox/tiffin/internal/testing/testrig"
)

// The state folder runs out of blocks, or of inodes, at each point of each call.
func TestFullDisk(t *testing.T) {
	disk := t.TempDir()
	// The host image's sudo takes some 5 MiB. Of the rest, pages run out before inodes if files have any.
	if err := unix.Mount("tmpfs", disk, "tmpfs", 0, "size=14m,nr_inodes=3072"); err != nil {
		testrig.Missing(t, "only root can make a small disk: %v", err)
	}
	t.Cleanup(func() { must(t, unix.Unmount(disk, unix.MNT_DETACH)) })
	s := newSite(t, role{Home: filepath.Join(disk, "home")})
	c, ballast := s.serve(), filepath.Join(disk, "ballast")

	refused := make(map[string]int)
	for _, filler := range []string{"", strings.Repeat("x", os.Getpagesize())} {
		for room := 0; room < 24; room += size(3, 1) {
			l := newLedger(s, c, refused)
			must(t, os.Mkdir(ballast, 0o700))
			fill(t, ballast, filler, room)
			l.makeCalls(room)
			must(t, os.RemoveAll(ballast))
			l.verify()
		}
	}
	t.Logf("refusals: %v", refused)
	if len(refused) < 4 {
		t.Error("the disk was hardly ever full")
	}
	s.wantNothingLeft()
}

// fill makes files in dir until the disk is full, and then removes some.
func fill(t *testing.T, dir, content string, room int) {
	for n := 0; ; n++ {
		err := os.WriteFile(filepath.Join(dir, strconv.Itoa(n)), []byte(content), 0o600)
		if errors.Is(err, unix.ENOSPC) {
			break
		}
		must(t, err)
	}
	for n := range room {
		must(t, os.Remove(filepath.Join(dir, strconv.Itoa(n))))
	}
}

// A ledger is what the server has acknowledged of a sandbox and its copies.
type ledger struct {
	*site
	c       *caller
	refused map[string]int // by call

	id, doomed string
	note       string
	// holds has what each other sandbox's note must be, and saved each snapshot's.
	holds, saved map[string]string
	runs         string
}

func newLedger(s *site, c *caller, refused map[string]int) *ledger {
	l := &ledger{site: s, c: c, refused: refused, holds: map[string]string{}, saved: map[string]string{}}
	l.id, l.doomed = get(c.create(s.ctx, ""))(s.t), get(c.create(s.ctx, ""))(s.t)
	must(s.t, l.write("first"))
	return l
}

func (l *ledger) write(note string) error {
	_, err := l.c.WriteFiles(l.ctx, &v1.WriteFilesRequest{SandboxId: l.id, Files: []*v1.File{{Path: "note", Data: []byte(note)}}})
	if err == nil {
		l.note = note
	}
	return err
}

// makeCalls makes each call once, in an order that depends on turn.
func (l *ledger) makeCalls(turn int) {
	calls := []struct {
		name string
		make func() error
	}{
		{"write", func() error { return l.write(strings.Repeat("second", 2000)) }},
		{"renew", func() error { return errOf(l.c.Renew(l.ctx, &v1.RenewRequest{SandboxId: l.id})) }},
		{"run", func() error {
			// Its audit record is longer than what a block may have to spare.
			script := "echo ran >>/dev/shm/runs #" + strings.Repeat("x", os.Getpagesize())
			_, err := l.c.Run(l.ctx, &v1.RunRequest{SandboxId: l.id, Command: &v1.Command{Script: script}})
			if err == nil {
				l.runs += "ran\n"
			}
			return err
		}},
		{"create", func() error {
			id, err := l.c.create(l.ctx, "")
			if err == nil {
				l.holds[id] = ""
			}
			return err
		}},
		{"snapshot", func() error {
			res, err := l.c.CreateSnapshot(l.ctx, &v1.CreateSnapshotRequest{SandboxId: l.id})
			if err == nil {
				l.saved[res.Snapshot.Id] = l.note
			}
			return err
		}},
		{"fork", func() error {
			res, err := l.c.Fork(l.ctx, &v1.ForkRequest{SandboxId: l.id})
			if err == nil {
				l.holds[res.Sandbox.Id] = l.note
			}
			return err
		}},
	}
	random := newRandom(uint64(turn))
	for _, i := range random.Perm(len(calls)) {
		if err := calls[i].make(); err != nil {
			if l.refused[calls[i].name]++; classOf(err) != "limit" || !strings.Contains(err.Error(), "no space left") {
				l.t.Errorf("%s: got %q, want the class limit and the cause", calls[i].name, err)
			}
		}
	}
	must(l.t, l.c.kill(l.ctx, l.doomed)) // which is how a user makes room
}

// verify checks that there is all that was acknowledged and no more, and removes it.
func (l *ledger) verify() {
	t := l.t
	must(t, l.c.expect(l.ctx, l.id, "cat /dev/shm/runs", l.runs))
	l.holds[l.id] = l.note
	sandboxes, snapshots := get(l.host.List(l.ctx, nil))(t), get(l.host.Snapshots(l.ctx))(t)
	if len(sandboxes) != len(l.holds) || len(snapshots) != len(l.saved) {
		t.Errorf("there are %d sandboxes and %d snapshots, want %d and %d", len(sandboxes), len(snapshots), len(l.holds), len(l.saved))
	}
	for snapshot, note := range l.saved {
		l.holds[get(l.c.create(l.ctx, snapshot))(t)] = note
		get(l.c.RemoveSnapshot(l.ctx, &v1.RemoveSnapshotRequest{Snapshot: snapshot}))(t)
	}
	for id, note := range l.holds {
		if err := errors.Join(l.c.expect(l.ctx, id, "cat note; touch new || echo", note), l.c.kill(l.ctx, id)); err != nil {
			t.Errorf("sandbox %s: %v", id, err)
		}
	}
}

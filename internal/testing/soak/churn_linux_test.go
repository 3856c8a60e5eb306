package soak

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	v1 "github.com/tiffin-sandbox/tiffin/bridges/proto/tiffin/v1"
	"github.com/tiffin-sandbox/tiffin/core"
)

// In these tests a sandbox is written to, stopped, woken and rolled back without a pause,
// while its guest, its client or its server is killed. A write adds one file, named with
// its number. Each rollback goes to a checkpoint that has every file so far.

// moves are the calls on one sandbox, through core or through the server.
type moves struct {
	write                func(name string) error
	stop, wake, rollback func() error
}

func movesOf(ctx context.Context, sb *core.Sandbox) moves {
	return moves{
		write: func(name string) error { return sb.Files.Write(ctx, name, []byte(name)) },
		stop:  func() error { return sb.Stop(ctx) },
		wake:  func() error { return sb.Start(ctx) },
		rollback: func() error {
			checkpoint, err := sb.Checkpoint(ctx)
			if err != nil {
				return err
			}
			return sb.Rollback(ctx, checkpoint.ID)
		},
	}
}

func (c *caller) movesOf(ctx context.Context, id string) moves {
	return moves{
		write: func(name string) error {
			files := []*v1.File{{Path: name, Data: []byte(name)}}
			return errOf(c.WriteFiles(ctx, &v1.WriteFilesRequest{SandboxId: id, Files: files}))
		},
		stop: func() error { return errOf(c.Stop(ctx, &v1.StopRequest{SandboxId: id})) },
		wake: func() error { return errOf(c.Wake(ctx, &v1.WakeRequest{SandboxId: id})) },
		rollback: func() error {
			res, err := c.Checkpoint(ctx, &v1.CheckpointRequest{SandboxId: id})
			if err != nil {
				return err
			}
			return errOf(c.Rollback(ctx, &v1.RollbackRequest{SandboxId: id, Snapshot: res.Snapshot.Id}))
		},
	}
}

// turn writes the nth file, calls acknowledge, and then disturbs the sandbox.
func (m moves) turn(random *rand.Rand, n int, acknowledge func()) error {
	if err := m.write(strconv.Itoa(n)); err != nil {
		return fmt.Errorf("write: %w", err)
	}
	acknowledge()
	switch random.IntN(3) {
	case 0:
		return m.stop()
	case 1:
		return errors.Join(m.stop(), m.wake())
	}
	return m.rollback()
}

// wantFiles checks that a sandbox has every file up to a number, and kills it.
func (s *site) wantFiles(id string, last int) {
	s.t.Helper()
	sb := get(s.host.Connect(s.ctx, id))(s.t)
	script := fmt.Sprintf(`for n in $(seq %d); do text=; read text <$n; [ "$text" = $n ] || echo $n; done`, last)
	if res := get(sb.Commands.Run(s.ctx, core.Shell(script)))(s.t); res.Stdout != "" {
		s.t.Errorf("of %d acknowledged writes, sandbox %s has lost these:\n%s", last, id, res.Stdout)
	}
	must(s.t, sb.Kill(s.ctx))
}

// churnUntil takes turns on several sandboxes at once until faults returns, and checks
// their files. An error that isFault accepts makes a sandbox go on with its next turn.
func (s *site) churnUntil(faults func(), connect func(id string) moves, isFault func(error) bool, ids ...string) {
	var over atomic.Bool
	var writes, interrupted atomic.Int64
	var working sync.WaitGroup
	acknowledged := make([]int, len(ids))
	for i, id := range ids {
		m, random := connect(id), newRandom(uint64(10+i))
		working.Go(func() {
			for !over.Load() && !s.t.Failed() {
				err := m.turn(random, acknowledged[i]+1, func() { acknowledged[i]++; writes.Add(1) })
				switch {
				case err != nil && isFault(err):
					interrupted.Add(1)
					time.Sleep(5 * time.Millisecond)
				case err != nil:
					s.t.Errorf("sandbox %s: %v", id, err)
				}
			}
		})
	}
	func() {
		defer working.Wait()
		defer over.Store(true)
		faults()
	}()
	s.t.Logf("%d writes were acknowledged, and %d turns were cut short", writes.Load(), interrupted.Load())
	if writes.Load() == 0 || interrupted.Load() == 0 {
		s.t.Error("want some of each")
	}
	for i, id := range ids {
		s.wantFiles(id, acknowledged[i])
	}
}

func TestKilledGuestInChurn(t *testing.T) {
	s, random := newSite(t, role{}), newRandom(4)
	handles := make(map[string]*core.Sandbox)
	var ids []string
	for range 3 {
		sb := get(s.host.Create(s.ctx, core.Spec{}))(t)
		handles[sb.ID()], ids = sb, append(ids, sb.ID())
	}
	killGuests := func() {
		for kills := 0; kills < size(30, 800) && !t.Failed(); {
			time.Sleep(upTo(random, 100*time.Millisecond))
			for _, guest := range liveChildren(t) {
				if random.IntN(2) == 0 && unix.Kill(guest, unix.SIGKILL) == nil {
					kills++
				}
			}
		}
	}
	connect := func(id string) moves { return movesOf(s.ctx, handles[id]) }
	isFault := func(err error) bool { return errors.Is(err, core.ErrStopped) || errors.Is(err, core.ErrUnavailable) }
	s.churnUntil(killGuests, connect, isFault, ids...)
	s.wantNothingLeft()
}

// liveChildren returns the processes that this one has started. It reaps none.
func liveChildren(t *testing.T) (pids []int) {
	for _, entry := range get(os.ReadDir("/proc"))(t) {
		if p, ok := readProcess(entry.Name()); ok && p.parent == os.Getpid() && !p.zombie {
			pids = append(pids, p.pid)
		}
	}
	return pids
}

func TestKilledServerInChurn(t *testing.T) {
	s, random := newSite(t, role{}), newRandom(5)
	c := s.serve()
	var ids []string
	for range 3 {
		ids = append(ids, get(c.create(s.ctx, ""))(t))
	}
	killServers := func() {
		for i := 0; i < size(10, 500) && !t.Failed(); i++ {
			time.Sleep(upTo(random, 200*time.Millisecond))
			s.server.kill()
			s.server = startChild(t, s.role)
		}
	}
	connect := func(id string) moves { return c.movesOf(s.ctx, id) }
	isFault := func(err error) bool { return classOf(err) == "" || classOf(err) == "stopped" }
	s.churnUntil(killServers, connect, isFault, ids...)
	s.server.kill()
	s.wantNothingLeft()
}

// churn is a client's process. It prints the number of each write once that is acknowledged.
func (r role) churn(ctx context.Context, client *core.Client) error {
	sb, err := client.Connect(ctx, r.Sandbox)
	if err != nil {
		return err
	}
	fmt.Println("ready")
	m, random := movesOf(ctx, sb), rand.New(rand.NewPCG(r.Seed, uint64(r.Written)))
	for n := r.Written + 1; ; n++ {
		if err := m.turn(random, n, func() { fmt.Println(n) }); err != nil {
			return err
		}
	}
}

func TestKilledClientInChurn(t *testing.T) {
	s, random := newSite(t, role{}), newRandom(6)
	sb := get(s.host.Create(s.ctx, core.Spec{}))(t)
	r := s.role
	r.Sandbox = sb.ID()
	for i := 0; i < size(15, 700) && !t.Failed(); i++ {
		client := startChild(t, r)
		hear := func() bool {
			heard := client.lines.Scan()
			if heard {
				r.Written = get(strconv.Atoi(client.lines.Text()))(t)
			}
			return heard
		}
		if i%2 == 0 { // The others are killed while they recover from the last kill.
			hear()
		}
		time.Sleep(upTo(random, 40*time.Millisecond))
		client.kill()
		for hear() {
		}
		// This handle stays open throughout, and what it is told must hold as well.
		if i%3 == 0 {
			r.Written++
			must(t, movesOf(s.ctx, sb).write(strconv.Itoa(r.Written)))
		}
		if i%5 == 0 {
			must(t, none("swept sandboxes", get(s.host.Sweep(s.ctx))(t)))
		}
	}
	t.Logf("%d writes were acknowledged", r.Written)
	s.wantFiles(sb.ID(), r.Written)
	s.wantNothingLeft()
}

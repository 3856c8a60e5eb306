package soak

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tiffin-sandbox/tiffin/core"
)

// The steps of a life in a program that uses core. It prints each once it is done.
const (
	created = iota
	wrote
	ran
	saved
	checkpointed
	rolledBack
	killed
)

// work is that program's process. It goes on until it is killed.
func (r role) work(ctx context.Context) error {
	client, err := core.Open(ctx, core.Options{Adapter: r.adapter(), Home: r.Home, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	if r.Sandbox != "" {
		return r.churn(ctx, client)
	}
	fmt.Println("ready")
	failed := make(chan error)
	for _, ephemeral := range []bool{false, false, true} {
		go func() {
			var err error
			for err == nil {
				err = workOnce(ctx, client, ephemeral)
			}
			failed <- err
		}()
	}
	return <-failed
}

func workOnce(ctx context.Context, client *core.Client, ephemeral bool) error {
	sb, err := client.Create(ctx, core.Spec{Ephemeral: ephemeral, Labels: map[string]string{"ephemeral": fmt.Sprint(ephemeral)}})
	if err != nil {
		return err
	}
	var checkpoint core.Snapshot
	for step, do := range []func() error{
		created: func() error { return nil },
		wrote:   func() error { return sb.Files.Write(ctx, "note", []byte(sb.ID())) },
		ran:     func() error { return errOf(sb.Commands.Run(ctx, core.Shell("echo ran >>runs"))) },
		saved:   func() error { return errOf(sb.Snapshot(ctx, core.SnapshotOptions{Name: sb.ID()})) },
		checkpointed: func() (err error) {
			checkpoint, err = sb.Checkpoint(ctx)
			return err
		},
		rolledBack: func() error { return sb.Rollback(ctx, checkpoint.ID) },
		killed:     func() error { return sb.Kill(ctx) },
	} {
		if err := do(); err != nil {
			return err
		}
		fmt.Println(sb.ID(), ephemeral, step)
	}
	return nil
}

// An account is how far a killed program said that it had got with a sandbox.
type account struct {
	id        string
	ephemeral bool
	step      int
}

func TestKilledClient(t *testing.T) {
	s, random := newSite(t, role{}), newRandom(2)
	lastSteps := make([]int, killed+1)
	for range size(10, 100) {
		client := startChild(t, s.role)
		accounts := make(map[string]account)
		hear := func(steps int) {
			for ; steps > 0 && client.lines.Scan(); steps-- {
				var a account
				get(fmt.Sscan(client.lines.Text(), &a.id, &a.ephemeral, &a.step))(t)
				accounts[a.id] = a
			}
		}
		hear(random.IntN(24)) // so that a slow machine gets as far as a fast one
		time.Sleep(upTo(random, 20*time.Millisecond))
		client.kill()
		hear(math.MaxInt)

		get(s.host.Sweep(s.ctx))(t) // which must spare all that was acknowledged
		for _, a := range accounts {
			lastSteps[a.step]++
			if err := s.verify(a); err != nil {
				t.Errorf("%+v: %v", a, err)
			}
		}
		eventually(t, func() error {
			return none("ephemeral sandboxes", get(s.host.ListAll(s.ctx, map[string]string{"ephemeral": "true"}))(t))
		})
		must(t, s.killAll(s.ctx))
		for _, snapshot := range get(s.host.Snapshots(s.ctx))(t) {
			must(t, errors.Join(s.verifySnapshot(snapshot), s.host.RemoveSnapshot(s.ctx, snapshot.ID)))
		}
	}
	t.Logf("sandboxes by the last step acknowledged, from create to kill: %v", lastSteps)
	if slices.Max(lastSteps) == 0 {
		t.Error("no client lived long enough to make a sandbox")
	}
	s.wantNothingLeft()
}

// verify checks that each acknowledged step holds. The next may have happened too.
func (s *site) verify(a account) error {
	if a.step >= saved {
		if _, err := s.host.Snapshot(s.ctx, a.id); err != nil {
			return err
		}
	}
	if a.ephemeral {
		return nil
	}
	sb, err := s.host.Connect(s.ctx, a.id)
	if err == nil {
		err = errors.Join(s.verifyFiles(sb, a.id, a.step), sb.Close())
	}
	switch gone := errors.Is(err, core.ErrNotFound) || errors.Is(err, core.ErrLost); {
	case !gone && a.step == killed:
		return errors.New("it outlived its kill")
	case gone && a.step >= rolledBack:
		return nil
	}
	return err
}

func (s *site) verifySnapshot(snapshot core.Snapshot) error {
	sb, err := s.host.Create(s.ctx, core.Spec{Image: snapshot.ID, Ephemeral: true})
	if err != nil {
		return err
	}
	defer sb.Close()
	return s.verifyFiles(sb, snapshot.Sandbox, saved)
}

func (s *site) verifyFiles(sb *core.Sandbox, note string, step int) error {
	res, err := sb.Commands.Run(s.ctx, core.Shell("cat note runs"))
	if err != nil {
		return err
	}
	all := note + "ran\n"
	if least := []string{created: "", wrote: note, ran: all}[min(step, ran)]; !strings.HasPrefix(res.Stdout, least) || !strings.HasPrefix(all, res.Stdout) {
		return fmt.Errorf("its files hold %q", res.Stdout)
	}
	return nil
}

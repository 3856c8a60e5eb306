package mcp

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/tiffin-sandbox/tiffin/core"
)

// errNotReady is for a call that cannot wait any longer for its sandbox.
var errNotReady = errors.New("the sandbox is still being made (an image is being pulled or set up)")

// sandboxes are the sandboxes of one server. It reaches no others.
type sandboxes struct {
	opts Options
	// onCreate hears of each sandbox before any call gets it.
	onCreate func(context.Context, *core.Sandbox)
	life     context.Context
	end      context.CancelFunc

	mu     sync.Mutex // guards the fields below
	all    []*slot
	shared *slot // nil until it is used
}

// A slot holds a sandbox that is being made, that is ready, or that could not be made.
// One that failed stays until the model has been told why.
type slot struct {
	spec core.Spec
	done chan struct{} // closed once the fields below are set
	sb   *core.Sandbox
	err  error
}

func (sl *slot) isDone() bool {
	select {
	case <-sl.done:
		return true
	default:
		return false
	}
}

func newSandboxes(opts Options, onCreate func(context.Context, *core.Sandbox)) *sandboxes {
	s := &sandboxes{opts: opts, onCreate: onCreate}
	s.life, s.end = context.WithCancel(context.Background())
	return s
}

// start begins to make a sandbox. It goes on if the call that wanted it gives up, so
// that a client with a short timeout gets through a long pull. The caller holds s.mu.
func (s *sandboxes) start(name string) (*slot, error) {
	if len(s.all) >= s.opts.MaxSandboxes {
		return nil, fmt.Errorf("there are %d sandboxes, which is the limit: see list_sandboxes, "+
			"and end one with kill_sandbox", len(s.all))
	}
	sl := &slot{spec: s.opts.Spec, done: make(chan struct{})}
	sl.spec.Name = name
	s.all = append(s.all, sl)
	go func() {
		defer close(sl.done)
		sl.sb, sl.err = s.opts.Create(s.life, sl.spec)
		if sl.err == nil {
			s.onCreate(s.life, sl.sb)
		}
	}()
	return sl, nil
}

// get returns the sandbox with an id, or with none the shared one.
func (s *sandboxes) get(ctx context.Context, id string) (*slot, error) {
	if id == "" {
		sl, err := s.startShared()
		if err != nil {
			return nil, err
		}
		return sl, s.await(ctx, sl)
	}
	for _, sl := range s.slots() {
		if sl.isDone() && sl.err == nil && sl.sb.ID() == id {
			return sl, nil
		}
	}
	return nil, fmt.Errorf("there is no sandbox %.40q: list_sandboxes shows them", id)
}

// startShared returns the shared sandbox's slot, and starts it if there is none.
func (s *sandboxes) startShared() (*slot, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.shared != nil {
		return s.shared, nil
	}
	var err error
	s.shared, err = s.start(s.opts.Spec.Name)
	return s.shared, err
}

func (s *sandboxes) create(ctx context.Context) (*slot, error) {
	s.mu.Lock()
	sl, err := s.start("")
	s.mu.Unlock()
	if err != nil {
		return nil, err
	}
	return sl, s.await(ctx, sl)
}

// await waits until a sandbox is ready, for as long as one call may take.
func (s *sandboxes) await(ctx context.Context, sl *slot) error {
	select {
	case <-sl.done:
	case <-time.After(s.opts.Tools.MaxWait):
		return errNotReady
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if sl.err != nil {
		s.forget(sl)
	}
	return sl.err
}

// slots returns every slot, oldest first.
func (s *sandboxes) slots() []*slot {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.all)
}

func (s *sandboxes) isShared(sl *slot) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.shared == sl
}

// use returns the handle for one call.
func (s *sandboxes) use(ctx context.Context, sl *slot) (*core.Sandbox, error) {
	if s.opts.Use == nil {
		return sl.sb, nil
	}
	sb, err := s.opts.Use(ctx, sl.sb.ID())
	if errors.Is(err, core.ErrNotFound) { // It ended so long ago that it is forgotten.
		err = fmt.Errorf("%s: %w, and its state is lost", sl.sb.ID(), core.ErrLost)
	}
	return sb, err
}

func (s *sandboxes) kill(ctx context.Context, sl *slot) error {
	s.forget(sl)
	if s.opts.Kill != nil {
		return s.opts.Kill(ctx, sl.sb.ID())
	}
	return sl.sb.Kill(ctx)
}

func (s *sandboxes) forget(sl *slot) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.all = slices.DeleteFunc(s.all, func(other *slot) bool { return other == sl })
	if s.shared == sl {
		s.shared = nil
	}
}

// release lets go of a sandbox when the server closes.
func (s *sandboxes) release(ctx context.Context, sl *slot) error {
	switch {
	case s.opts.Release != nil:
		s.forget(sl)
		return s.opts.Release(ctx, sl.sb, sl.spec)
	case sl.spec.Name != "":
		s.forget(sl)
		return sl.sb.Stop(ctx)
	}
	return s.kill(ctx, sl)
}

// close releases every sandbox, and cancels those that are being made.
func (s *sandboxes) close() error {
	s.end()
	var errs []error
	for _, sl := range s.slots() {
		<-sl.done
		if sl.err == nil {
			errs = append(errs, s.release(context.Background(), sl))
		}
	}
	return errors.Join(errs...)
}

package mcp

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/tools"
)

// boxes are the sandboxes of one server. It reaches no others.
type boxes struct {
	opts Options
	life context.Context
	end  context.CancelFunc

	mu     sync.Mutex // guards the fields below
	all    []*box
	shared *box // nil until it is used
}

// A box is a sandbox, or the making of one.
type box struct {
	ready chan struct{} // closed once the fields below are set
	sb    *core.Sandbox
	err   error
}

func newBoxes(opts Options) *boxes {
	s := &boxes{opts: opts}
	s.life, s.end = context.WithCancel(context.Background())
	return s
}

// start begins to make a sandbox. It goes on if the call that wanted it gives up, so
// that a client with a short timeout gets through a long pull. It needs s.mu.
func (s *boxes) start() (*box, error) {
	if len(s.all) >= s.opts.MaxSandboxes {
		return nil, fmt.Errorf("there are %d sandboxes, which is the limit: end one with kill_sandbox", len(s.all))
	}
	b := &box{ready: make(chan struct{})}
	s.all = append(s.all, b)
	go func() {
		defer close(b.ready)
		if b.sb, b.err = s.opts.Create(s.life, s.opts.Spec); b.err != nil {
			s.forget(b)
		}
	}()
	return b, nil
}

// get returns the sandbox with an id, or with none the shared one.
func (s *boxes) get(ctx context.Context, id string) (b *box, err error) {
	if id != "" {
		for _, b := range s.live() {
			if b.sb.ID() == id {
				return b, nil
			}
		}
		return nil, fmt.Errorf("there is no sandbox %.40q: list_sandboxes shows them", id)
	}
	s.mu.Lock()
	if s.shared == nil {
		s.shared, err = s.start()
	}
	b = s.shared
	s.mu.Unlock()
	return wait(ctx, b, err)
}

func (s *boxes) create(ctx context.Context) (*box, error) {
	s.mu.Lock()
	b, err := s.start()
	s.mu.Unlock()
	return wait(ctx, b, err)
}

func wait(ctx context.Context, b *box, err error) (*box, error) {
	if err != nil {
		return nil, err
	}
	select {
	case <-b.ready:
		return b, b.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// live returns the sandboxes that have been made, oldest first.
func (s *boxes) live() []*box {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.all), func(b *box) bool {
		select {
		case <-b.ready:
			return false
		default:
			return true
		}
	})
}

func (s *boxes) use(ctx context.Context, b *box) (*core.Sandbox, error) {
	if s.opts.Use == nil {
		return b.sb, nil
	}
	sb, err := s.opts.Use(ctx, b.sb.ID())
	if errors.Is(err, core.ErrNotFound) { // it ended so long ago that it is forgotten
		err = fmt.Errorf("%s: %w, and its state is lost", b.sb.ID(), core.ErrLost)
	}
	return sb, err
}

func (s *boxes) kill(ctx context.Context, b *box) error {
	s.forget(b)
	if s.opts.Kill != nil {
		return s.opts.Kill(ctx, b.sb.ID())
	}
	return b.sb.Kill(ctx)
}

func (s *boxes) forget(b *box) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.all = slices.DeleteFunc(s.all, func(other *box) bool { return other == b })
	if s.shared == b {
		s.shared = nil
	}
}

func (s *boxes) close() (err error) {
	s.end()
	s.mu.Lock()
	all := slices.Clone(s.all)
	s.mu.Unlock()
	for _, b := range all {
		if <-b.ready; b.err == nil {
			err = errors.Join(err, s.kill(context.Background(), b))
		}
	}
	return err
}

// tools returns the tools that manage the sandboxes.
func (s *boxes) tools() []tools.Tool {
	create := tools.Define("create_sandbox",
		"Make a further, separate sandbox, and get its id for the other tools' sandbox_id. Most work needs none: "+
			"calls with no sandbox_id share one sandbox.",
		func(ctx context.Context, _ *core.Sandbox, _ struct{}) (tools.Result, error) {
			b, err := s.create(ctx)
			if err != nil {
				return tools.Result{}, err
			}
			return tools.Result{Text: b.sb.ID()}, nil
		})

	list := tools.Define("list_sandboxes", "List the ids of your sandboxes.",
		func(context.Context, *core.Sandbox, struct{}) (tools.Result, error) {
			return tools.Result{Text: s.list()}, nil
		})
	list.Hints = tools.Hints{ReadOnly: true, Idempotent: true}

	type killArgs struct {
		ID string `json:"sandbox_id" jsonschema_description:"The sandbox to end."`
	}
	kill := tools.Define("kill_sandbox", "End a sandbox, with its processes and files.",
		func(ctx context.Context, _ *core.Sandbox, args killArgs) (tools.Result, error) {
			if args.ID == "" {
				return tools.Result{}, errors.New("sandbox_id is empty: list_sandboxes shows them")
			}
			b, err := s.get(ctx, args.ID)
			if err == nil {
				err = s.kill(ctx, b)
			}
			return tools.Result{Text: "Ended " + args.ID + "."}, err
		})
	kill.Hints = tools.Hints{Destructive: true, Idempotent: true}
	return []tools.Tool{create, list, kill}
}

func (s *boxes) list() string {
	live := s.live()
	if len(live) == 0 {
		return "There are none yet. The first call of another tool makes the shared one."
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	lines := make([]string, len(live))
	for i, b := range live {
		if lines[i] = b.sb.ID(); b == s.shared {
			lines[i] += " (shared: used when sandbox_id is left out)"
		}
	}
	return strings.Join(lines, "\n")
}

// Package steps builds images a step at a time. Each step runs in a sandbox of its own, and
// what it leaves is cached as a snapshot, like the result of a set-up script. Dockerfiles
// and E2B's templates are both lists of such steps.
package steps

import (
	"context"
	"encoding/json"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/cachename"
)

// superuser names a sandbox's root in any image.
const superuser = "0:0"

// A Builder runs the steps of one build.
type Builder struct {
	Client *core.Client
	// Network, Limits and Tenant are as in core.Spec. The package registries are allowed too.
	Network core.Network
	Limits  core.Limits
	Tenant  core.Tenant
	// NoRegistries leaves steps with Network alone.
	NoRegistries bool
	// NoCache has every step run.
	NoCache bool
	// Log is given the progress and the steps' output, a line at a time and safe to print.
	Log func(line string)
	// Resolve, if not nil, checks the name of an image, and returns what core calls it.
	Resolve func(ctx context.Context, image string) (string, error)
	// Admit, if not nil, is asked before each step that stores something.
	Admit func(ctx context.Context) error
}

// A State is an image as far as it has been built.
type State struct {
	Config core.ImageConfig

	image string // as core.Spec takes it
	key   string // changes whenever the files may have
}

// Key returns a text that changes whenever the state's files may have.
func (s State) Key() string { return s.key }

// From returns the state of an image or a snapshot.
func (b *Builder) From(ctx context.Context, image string) (_ State, err error) {
	if b.Resolve != nil {
		if image, err = b.Resolve(ctx, image); err != nil {
			return State{}, err
		}
	}
	return b.describe(ctx, image)
}

func (b *Builder) describe(ctx context.Context, image string) (State, error) {
	state := State{image: image}
	err := b.Inspect(ctx, state, func(sb *core.Sandbox) error {
		described, err := sb.Image(ctx)
		state.Config, state.key = described.Config, described.Fingerprint
		return err
	})
	return state, err
}

// Inspect calls use with a sandbox of a state. It has no network, and nothing of it is kept.
func (b *Builder) Inspect(ctx context.Context, state State, use func(*core.Sandbox) error) error {
	return b.withSandbox(ctx, state, core.Network{}, use)
}

// Try is Inspect with the network of a step.
func (b *Builder) Try(ctx context.Context, state State, use func(*core.Sandbox) error) error {
	network := b.Network
	if !b.NoRegistries {
		network.Allow = append([]string{"@registries"}, network.Allow...)
	}
	return b.withSandbox(ctx, state, network, use)
}

func (b *Builder) withSandbox(
	ctx context.Context, state State, network core.Network, use func(*core.Sandbox) error,
) error {
	sb, err := b.Client.Create(ctx, core.Spec{
		Image: state.image, Workdir: "/", User: superuser, Network: network, Limits: b.Limits,
		Tenant: b.Tenant, TTL: core.NoExpiry, Ephemeral: true,
	})
	if err != nil {
		return err
	}
	return errors.Join(use(sb), sb.Close())
}

// A Step changes an image's files.
type Step struct {
	// Inputs are all that shapes the result but the files before it, in any form that JSON takes.
	Inputs []any
	// NeedsNetwork is for a step that runs a command.
	NeedsNetwork bool
	// Apply makes the change. The sandbox's user is root.
	Apply func(ctx context.Context, sb *core.Sandbox) error
}

// Do moves a state on by one step, which it runs only if its result is not cached.
func (b *Builder) Do(ctx context.Context, state *State, step Step) error {
	inputs, err := json.Marshal(append([]any{b.Tenant, state.key}, step.Inputs...))
	if err != nil {
		return err
	}
	// Under such a name, core counts a snapshot as a cache, which a prune may clear.
	name := cachename.For(inputs)
	result, err := b.Client.Snapshot(ctx, name)
	if err == nil && !b.NoCache {
		b.Log("  cached")
	} else {
		isDamaged := errors.Is(err, core.ErrInvalid)
		result, err = b.run(ctx, *state, step, core.SnapshotOptions{Name: name, Replace: b.NoCache || isDamaged})
	}
	if errors.Is(err, errDoneMeanwhile) {
		result, err = b.Client.Snapshot(ctx, name)
	}
	if err != nil {
		return err
	}
	state.image, state.key = name, result.ID
	return nil
}

// errDoneMeanwhile says that another build has cached the same step first.
var errDoneMeanwhile = errors.New("the step is already cached")

func (b *Builder) run(
	ctx context.Context, state State, step Step, opts core.SnapshotOptions,
) (result core.Snapshot, err error) {
	if b.Admit != nil {
		if err := b.Admit(ctx); err != nil {
			return result, err
		}
	}
	within := b.Inspect
	if step.NeedsNetwork {
		within = b.Try
	}
	err = within(ctx, state, func(sb *core.Sandbox) error {
		if err := step.Apply(ctx, sb); err != nil {
			return err
		}
		result, err = sb.Snapshot(ctx, opts)
		if errors.Is(err, core.ErrExists) {
			return errDoneMeanwhile
		}
		return err
	})
	return result, err
}

// Save makes a state a snapshot with its settings, in place of any of that name. The name
// may be empty.
func (b *Builder) Save(ctx context.Context, state State, name string) (saved core.Snapshot, err error) {
	err = b.Inspect(ctx, state, func(sb *core.Sandbox) error {
		saved, err = sb.Snapshot(ctx, core.SnapshotOptions{Name: name, Replace: true, Config: &state.Config})
		return err
	})
	return saved, err
}

// SetEnv gives a state a variable. Copies of the state keep theirs.
func (s *State) SetEnv(name, value string) {
	env := slices.Clone(s.Config.Env)
	i := slices.IndexFunc(env, func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
	if i < 0 {
		i, env = len(env), append(env, "")
	}
	env[i] = name + "=" + value
	s.Config.Env = env
}

// Env returns a state's variables.
func (s State) Env() map[string]string {
	env := make(map[string]string)
	for _, entry := range s.Config.Env {
		if name, value, ok := strings.Cut(entry, "="); ok {
			env[name] = value
		}
	}
	return env
}

// Abs returns a path, which may start at the state's working directory, from the root. It
// ends in a slash if it can only mean a folder.
func (s State) Abs(name string) string {
	abs := path.Join("/", s.Config.WorkingDir, name)
	if path.IsAbs(name) {
		abs = path.Clean(name)
	}
	if strings.HasSuffix(name, "/") || path.Base(name) == "." {
		return strings.TrimSuffix(abs, "/") + "/"
	}
	return abs
}

package core

import (
	"context"
	"time"

	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// ForkOptions adjust [Sandbox.Fork]. They are like the fields of a [Spec].
type ForkOptions struct {
	Name string
	// Tenant is whom Name must be unique for. The default is the source's.
	Tenant Tenant
	// Labels add to those of the source.
	Labels map[string]string
	// TTL starts now. The default is the source's last TTL.
	TTL         time.Duration
	Ephemeral   bool
	StopOnClose bool
}

// Fork returns a new sandbox on the same backend, with a copy of this one's files
// and with its settings, but none of its processes. Mounts are shared, not copied.
// [Sandbox.Diff] and [Sandbox.Patch] count from where they do in the source.
func (s *Sandbox) Fork(ctx context.Context, opts ForkOptions) (*Sandbox, error) {
	forks, err := s.ForkMany(ctx, 1, opts)
	if err != nil {
		return nil, err
	}
	return forks[0], nil
}

// maxForks is how many copies one call makes.
const maxForks = 10_000

// ForkMany is Fork for count copies of the same moment, which share what they have in
// common. It makes all of them or none. Only a single copy can have a Name.
func (s *Sandbox) ForkMany(ctx context.Context, count int, opts ForkOptions) ([]*Sandbox, error) {
	if count < 1 || count > maxForks {
		return nil, s.failed("fork", fault.Invalid.Errorf("the count %d is not between 1 and %d", count, maxForks))
	}
	if count > 1 && opts.Name != "" {
		return nil, s.failed("fork", fault.Invalid.Errorf("%d copies cannot have one name: use a label", count))
	}
	handles, err := s.handle.Fork(ctx, count, control.ForkOptions{
		Name:        opts.Name,
		Tenant:      string(opts.Tenant),
		Labels:      opts.Labels,
		TTL:         opts.TTL,
		Ephemeral:   opts.Ephemeral,
		StopOnClose: opts.StopOnClose,
	})
	if err != nil {
		return nil, s.failed("fork", err)
	}
	return convertAll(handles, s.client.newSandbox), nil
}

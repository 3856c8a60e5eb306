package core

import (
	"context"
	"time"

	"github.com/tiffin-sandbox/tiffin/internal/control"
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
	handle, err := s.handle.Fork(ctx, control.ForkOptions{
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
	return s.client.newSandbox(handle), nil
}

package engine

import (
	"context"
	"io"

	"github.com/tiffin-sandbox/tiffin/core/internal/link"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// A probe is a connection of its own to a sandbox's guest, in whatever state that is.
// Its calls fail with the driver's own errors. It is for one goroutine.
type probe struct {
	handle *handle
	link   *link.Link
	role   wire.Role // of the last greeting
}

func (h *handle) newProbe() *probe {
	p := &probe{handle: h}
	p.link = link.New(nil, p, wire.RoleClient)
	return p
}

func (p *probe) Dial(ctx context.Context) (io.ReadWriteCloser, error) {
	return p.handle.backend.Dial(ctx, p.handle.id)
}

func (p *probe) Identify(_ context.Context, role wire.Role) (int, error) {
	p.role = role
	return 0, nil
}

func (p *probe) close() { p.link.Close(control.ErrHandleClosed) }

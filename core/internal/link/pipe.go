package link

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/tiffin-sandbox/tiffin/internal/guest/wire"
)

// stallGrace is how long a call that is over may stay stuck in its connection.
const stallGrace = 2 * time.Second

// past is a deadline that ends a wait at once.
var past = time.Unix(1, 0)

// A pipe is a stream whose reads and writes each have CallTimeout to finish, and
// end with ctx.
type pipe struct {
	session *yamux.Session
	stream  atomic.Pointer[yamux.Stream] // nil until it is open
	waits   atomic.Int32                 // calls of yamux in progress

	ctx     context.Context
	cancel  context.CancelCauseFunc
	patient bool // reads have no limit
	tunnel  bool // nor have writes
}

func (p *pipe) open() error {
	p.waits.Add(1)
	defer p.waits.Add(-1)
	if p.ctx.Err() != nil {
		return context.Cause(p.ctx)
	}
	stream, err := p.session.OpenStream()
	if err != nil {
		_ = p.session.Close()
		return fmt.Errorf("%w: %s", wire.ErrDropped, err.Error())
	}
	p.stream.Store(stream)
	return nil
}

func (p *pipe) Read(b []byte) (int, error) {
	p.waits.Add(1)
	defer p.waits.Add(-1)
	if err := p.ctx.Err(); err != nil {
		return 0, err // even though a flood may have left data to read
	}
	if !p.patient {
		defer p.arm().Stop()
	}
	return p.stream.Load().Read(b)
}

func (p *pipe) Write(b []byte) (int, error) {
	p.waits.Add(1)
	defer p.waits.Add(-1)
	if err := p.ctx.Err(); err != nil {
		return 0, err
	}
	if !p.tunnel {
		defer p.arm().Stop()
	}
	return p.stream.Load().Write(b)
}

func (p *pipe) arm() *time.Timer {
	return time.AfterFunc(CallTimeout, func() { p.cancel(errStalled) })
}

// interrupt ends the waits in progress, once ctx has ended. A deadline does not
// reach one for a guest that has stopped reading or accepting: only the end of the
// session does, and the other calls then dial again.
func (p *pipe) interrupt() {
	if stream := p.stream.Load(); stream != nil {
		_ = stream.SetDeadline(past)
	}
	if p.waits.Load() == 0 {
		return
	}
	time.AfterFunc(stallGrace, func() {
		if p.waits.Load() > 0 {
			_ = p.session.Close()
		}
	})
}

func (p *pipe) close() {
	p.cancel(nil)
	p.interrupt()
	if stream := p.stream.Load(); stream != nil {
		go func() { _ = stream.Close() }() // it waits for a write, which the caller need not
	}
}

package workload

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

func TestOverdueCommands(t *testing.T) {
	slowly := func(control.Chunk) error {
		time.Sleep(time.Hour)
		return nil
	}
	for _, test := range []struct {
		name  string
		chunk int // bytes that the guest sends every hour, or none for silence
		want  error
	}{
		{"a silent guest is given up", 0, fault.Unavailable},
		{"a slow caller is waited for", 1 << 10, nil},
		{"a guest with endless output is given up", maxBacklog / 2, fault.Unavailable},
	} {
		t.Run(test.name, func(t *testing.T) {
			p := &process{workload: &Workload{PausedSince: func(time.Time) bool { return false }}}
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithCancelCause(t.Context())
				defer cancel(nil)
				defer p.enforceTimeout(time.Second, cancel)()
				deliver := p.delivery.measure(slowly)
				if test.chunk == 0 {
					deliver = slowly
				}
				for range 5 {
					_ = deliver(control.Chunk{Data: make([]byte, test.chunk)})
				}
				if got := context.Cause(ctx); !errors.Is(got, test.want) {
					t.Errorf("got %v, want %v", got, test.want)
				}
			})
		})
	}
}

package server

import (
	"io"
	"net"
	"runtime"
	"testing"
	"testing/synctest"
	"time"
)

func TestAwaitHost(t *testing.T) {
	for name, test := range map[string]struct {
		awaitHost time.Duration
		connects  bool
		want      time.Duration
	}{
		"no host connects":   {awaitHost: time.Minute, want: time.Minute},
		"a host connects":    {awaitHost: time.Minute, connects: true, want: setUpTimeout},
		"none is waited for": {want: setUpTimeout},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				conns := make(chan io.ReadWriteCloser, 1)
				if test.connects {
					host, guest := net.Pipe()
					defer host.Close()
					conns <- guest
				}
				close(conns)
				accept := func() (io.ReadWriteCloser, error) {
					conn, ok := <-conns
					if !ok {
						runtime.Goexit() // The loop has no other end than that of its process.
					}
					return conn, nil
				}

				began := time.Now()
				s := &server{cfg: Config{Accept: accept, AwaitHost: test.awaitHost}}
				s.life = newLifetime(s)
				go s.acceptHosts()
				reason := <-s.life.ended
				if got := time.Since(began); got != test.want {
					t.Errorf("the guest ended after %s, want %s: %s", got, test.want, reason)
				}
			})
		})
	}
}

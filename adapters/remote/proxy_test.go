//go:build linux

package remote_test

import (
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/tiffin-sandbox/tiffin/internal/testing/serverrig"
)

// A countingProxy stands between a client and a server on loopback.
type countingProxy struct {
	url string
	// sent counts the bytes that go to the server.
	sent  atomic.Int64
	conns sync.Map
}

func newCountingProxy(r *serverrig.Rig) *countingProxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(r.T, err)
	p := &countingProxy{url: "http://" + listener.Addr().String()}
	r.Cleanup(func() {
		_ = listener.Close()
		p.drop()
	})
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go p.carry(conn, strings.TrimPrefix(r.URL, "http://"))
		}
	}()
	return p
}

func (p *countingProxy) carry(client net.Conn, address string) {
	defer client.Close()
	p.conns.Store(client, nil)
	upstream, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer upstream.Close()
	go func() { _, _ = io.Copy(client, upstream) }()
	_, _ = io.Copy(upstream, io.TeeReader(client, p))
}

func (p *countingProxy) Write(data []byte) (int, error) {
	p.sent.Add(int64(len(data)))
	return len(data), nil
}

// drop closes the connections so far.
func (p *countingProxy) drop() {
	for conn := range p.conns.Range {
		_ = conn.(net.Conn).Close()
	}
}

package server

import (
	"net"
	"path/filepath"
	"testing"
)

func TestListenWaitsForAKilledServersSocket(t *testing.T) {
	path := filepath.Join(t.TempDir(), "s")
	held, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	if err != nil {
		t.Fatal(err)
	}
	held.SetUnlinkOnClose(false)
	defer held.Close()
	// The holder lets go only after the first attempt has found it there.
	go func() {
		if conn, err := held.Accept(); err == nil {
			_ = conn.Close()
		}
		_ = held.Close()
	}()

	listener, _, err := listen(&Config{Listen: "unix:" + path})
	if err != nil {
		t.Fatal(err)
	}
	_ = listener.Close()
}

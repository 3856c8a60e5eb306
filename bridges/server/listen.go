package server

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// listen opens the server's address, and returns its URL.
func listen(cfg *Config) (net.Listener, *url.URL, error) {
	var secure *tls.Config
	scheme := "http"
	if cfg.TLS.CertFile != "" {
		cert, err := tls.LoadX509KeyPair(cfg.TLS.CertFile, cfg.TLS.KeyFile)
		if err != nil {
			return nil, nil, fault.Invalid.Errorf("tls: %w", err)
		}
		secure = &tls.Config{Certificates: []tls.Certificate{cert}, NextProtos: []string{"h2", "http/1.1"}}
		scheme = "https"
	}

	if path, ok := strings.CutPrefix(cfg.Listen, "unix:"); ok {
		if secure != nil {
			return nil, nil, fault.Invalid.Errorf("tls: a unix socket takes none")
		}
		listener, err := onceFree(listenUnix, strings.TrimPrefix(path, "//"))
		if err != nil {
			return nil, nil, fmt.Errorf("%w: name another socket with --listen", err)
		}
		return listener, &url.URL{Scheme: "unix", Opaque: listener.Addr().String()}, nil
	}
	listener, err := onceFree(listenTCP, cfg.Listen)
	if err != nil {
		return nil, nil, fmt.Errorf("%w: name a free HOST:PORT or unix:PATH with --listen", err)
	}
	if secure != nil {
		listener = tls.NewListener(listener, secure)
	}
	host := listener.Addr().String()
	if addr := listener.Addr().(*net.TCPAddr); addr.IP.IsUnspecified() {
		host = fmt.Sprint("localhost:", addr.Port)
	}
	return listener, &url.URL{Scheme: scheme, Host: host}, nil
}

// onceFree listens on an address, and waits a moment for one that is in use. If a server is
// killed while it starts a program, the new process briefly keeps a copy of its listener.
func onceFree(open func(address string) (net.Listener, error), address string) (net.Listener, error) {
	const attempts, pause = 50, 20 * time.Millisecond
	listener, err := open(address)
	for attempt := 1; attempt < attempts && errors.Is(err, syscall.EADDRINUSE); attempt++ {
		time.Sleep(pause)
		listener, err = open(address)
	}
	return listener, err
}

func listenTCP(address string) (net.Listener, error) { return net.Listen("tcp", address) }

// listenUnix takes over a socket that a server which was killed has left.
func listenUnix(path string) (net.Listener, error) {
	if info, err := os.Lstat(path); err == nil && info.Mode()&fs.ModeSocket != 0 {
		if conn, err := net.Dial("unix", path); err == nil {
			_ = conn.Close()
		} else if !errors.Is(err, fs.ErrPermission) {
			_ = os.Remove(path)
		}
	}
	listener, err := net.Listen("unix", path)
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(path, 0o600); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

// isLocal reports whether only this machine can reach an address.
func isLocal(addr net.Addr) bool {
	tcp, ok := addr.(*net.TCPAddr)
	return !ok || tcp.IP.IsLoopback()
}

package docker_test

import (
	"crypto/sha256"
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tiffin-sandbox/tiffin/adapters/docker"
	"github.com/tiffin-sandbox/tiffin/core"
)

// settings gives a test an empty configuration folder, and an address at which
// nothing listens as its current context.
func settings(t *testing.T) (config, nowhere string) {
	config, nowhere = t.TempDir(), "unix://"+filepath.Join(t.TempDir(), "none")
	for _, name := range []string{"DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_TLS", "DOCKER_TLS_VERIFY", "DOCKER_CERT_PATH"} {
		t.Setenv(name, "")
	}
	t.Setenv("DOCKER_CONFIG", config)
	writeContext(t, config, "current", nowhere)
	writeFile(t, filepath.Join(config, "config.json"), "\ufeff{\r\n\"currentContext\": \"current\"}\r\n")
	return config, nowhere
}

func writeContext(t *testing.T, config, name, host string) {
	writeFile(t, filepath.Join(config, "contexts", "meta", fmt.Sprintf("%x", sha256.Sum256([]byte(name))), "meta.json"),
		fmt.Sprintf(`{"Name": %q, "Endpoints": {"docker": {"Host": %q}}}`, name, host))
}

func tryOpen(t *testing.T, adapter docker.Adapter) error {
	client, err := core.Open(t.Context(), core.Options{Adapter: adapter, Home: t.TempDir()})
	if err != nil {
		return err
	}
	return client.Close()
}

func TestFindDaemon(t *testing.T) {
	config, nowhere := settings(t)
	chooses := func(adapter docker.Adapter, want string) {
		t.Helper()
		fails(t, tryOpen(t, adapter), core.ErrUnavailable, want)
	}
	chooses(docker.Adapter{}, nowhere+": start Docker")
	t.Setenv("DOCKER_CONTEXT", "named")
	chooses(docker.Adapter{}, `no Docker context "named"`)
	writeContext(t, config, "named", nowhere+"-named")
	chooses(docker.Adapter{}, nowhere+"-named")
	t.Setenv("DOCKER_HOST", nowhere+"-variable")
	chooses(docker.Adapter{}, nowhere+"-variable")
	chooses(docker.Adapter{Host: nowhere + "-field"}, nowhere+"-field")
	chooses(docker.Adapter{Host: "ftp://127.0.0.1"}, "must start with")
}

func TestRootlessSocket(t *testing.T) {
	if _, err := os.Stat("/var/run/docker.sock"); err == nil {
		t.Skip("this machine has a daemon of its own, which comes first")
	}
	settings(t)
	t.Setenv("DOCKER_CONTEXT", "default")
	t.Setenv("XDG_RUNTIME_DIR", t.TempDir())
	forward(t, listen(t, filepath.Join(os.Getenv("XDG_RUNTIME_DIR"), "docker.sock")))
	if err := tryOpen(t, docker.Adapter{}); err != nil {
		t.Error(err)
	}
}

// forward serves the tests' daemon on a listener.
func forward(t *testing.T, listener net.Listener) {
	socket := strings.TrimPrefix(daemon(t).Host, "unix://")
	t.Cleanup(func() { _ = listener.Close() })
	join := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		_ = to.Close()
	}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			if daemon, err := net.Dial("unix", socket); err == nil {
				go join(conn, daemon)
				go join(daemon, conn)
			}
		}
	}()
}

// usesRemote checks that the daemon of the environment runs a sandbox, with no mounts.
func usesRemote(t *testing.T) {
	client := open(t, core.Options{Adapter: docker.Adapter{}})
	sh(t, create(t, client, core.Spec{}), "true")
	fails(t, errOf(client.Create(t.Context(), core.Spec{Mounts: []core.Mount{{Source: t.TempDir(), Target: "/mnt"}}})),
		core.ErrUnsupported, "another machine")
}

func TestTLS(t *testing.T) {
	daemon(t)
	settings(t)
	certified := httptest.NewTLSServer(nil)
	certified.Close()
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: certified.TLS.Certificates})
	if err != nil {
		t.Fatal(err)
	}
	forward(t, listener)
	host, certs := "tcp://"+listener.Addr().String(), t.TempDir()

	t.Run("variables", func(t *testing.T) {
		t.Setenv("DOCKER_HOST", host)
		t.Setenv("DOCKER_TLS_VERIFY", "1")
		t.Setenv("DOCKER_CERT_PATH", certs)
		fails(t, tryOpen(t, docker.Adapter{}), core.ErrUnavailable, "certificate")
		writeFile(t, filepath.Join(certs, "ca.pem"), string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certified.Certificate().Raw})))
		usesRemote(t)
	})
	t.Run("context", func(t *testing.T) {
		cli(t, "context", "create", "remote", "--docker", "host="+host+",ca="+filepath.Join(certs, "ca.pem"))
		cli(t, "context", "use", "remote")
		usesRemote(t)
	})
}

// The ssh here is a stand-in, which runs its command on this machine.
func TestSSH(t *testing.T) {
	socket := strings.TrimPrefix(daemon(t).Host, "unix://")
	settings(t)
	ssh := writeFile(t, filepath.Join(t.TempDir(), "ssh"), "#!/bin/sh\nfor last; do :; done\nunset DOCKER_HOST\neval \"exec $last\"\n")
	if err := os.Chmod(ssh, 0o755); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", filepath.Dir(ssh)+":"+os.Getenv("PATH"))
	t.Setenv("DOCKER_HOST", "ssh://me@daemon.test"+socket)
	usesRemote(t)
}

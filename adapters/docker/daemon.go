package docker

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/cli/cli/connhelper"
	"github.com/docker/docker/api/types/system"
	"github.com/docker/docker/api/types/versions"
	"github.com/docker/docker/client"
	"github.com/docker/go-connections/tlsconfig"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

const (
	oldestAPI = "1.41" // Docker 20.10
	// pingTimeout leaves Docker Desktop time to wake its virtual machine.
	pingTimeout = 30 * time.Second
)

// connect returns a client of a daemon that can run sandboxes.
func connect(ctx context.Context, host string) (*client.Client, error) {
	e, err := findEndpoint(host)
	if err != nil {
		return nil, fault.Mark(fault.Unavailable, err)
	}
	api, err := e.client()
	if err != nil {
		return nil, fault.Unavailable.Errorf("use the daemon at %s: %w", e.host, err)
	}
	pinging, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	ping, err := api.Ping(pinging)
	switch {
	case err == nil && ping.OSType == "windows":
		err = fault.Unavailable.Errorf("the daemon at %s runs Windows containers: switch it to Linux containers",
			e.host)
	case err == nil && versions.LessThan(ping.APIVersion, oldestAPI):
		err = fault.Unavailable.Errorf("the daemon at %s has API version %q: use Docker 20.10 or later",
			e.host, ping.APIVersion)
	case err == nil:
		api.NegotiateAPIVersionPing(ping)
		return api, nil
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case errors.Is(err, fs.ErrPermission):
		err = fault.Unavailable.Errorf("this user may not use the daemon at %s: "+
			"join the group docker, or run rootless Docker", e.host)
	default:
		err = fault.Unavailable.Errorf("no daemon answers at %s: start Docker, or set DOCKER_HOST (%s)",
			e.host, err.Error())
	}
	_ = api.Close()
	return nil, err
}

func (e endpoint) client() (*client.Client, error) {
	transport := &http.Transport{MaxIdleConnsPerHost: 8, IdleConnTimeout: 30 * time.Second}
	opts := []client.Opt{
		client.WithHTTPClient(&http.Client{Transport: transport, CheckRedirect: client.CheckRedirect}),
		client.WithVersionFromEnv(),
	}
	switch scheme, _, _ := strings.Cut(e.host, "://"); scheme {
	case "unix", "npipe", "tcp":
		opts = append(opts, client.WithHost(e.host))
	case "ssh":
		helper, err := connhelper.GetConnectionHelper(e.host)
		if err != nil {
			return nil, err
		}
		opts = append(
			opts,
			client.WithHost(helper.Host),
			client.WithDialContext(helper.Dialer),
			func(*client.Client) error {
				// The host name in each URL is only a placeholder, so no proxy applies.
				transport.Proxy = nil
				return nil
			},
		)
	default:
		return nil, errors.New("the address must start with unix://, npipe://, tcp:// or ssh://")
	}
	if e.tls {
		file := func(name string) string {
			if path := filepath.Join(e.certs, name); exists(path) {
				return path
			}
			return ""
		}
		var err error
		transport.TLSClientConfig, err = tlsconfig.Client(tlsconfig.Options{
			CAFile: file("ca.pem"), CertFile: file("cert.pem"), KeyFile: file("key.pem"),
			InsecureSkipVerify: !e.verify, ExclusiveRootPools: true,
		})
		if err != nil {
			return nil, err
		}
	}
	return client.NewClientWithOpts(opts...)
}

// A daemon is what Docker says of itself.
type daemon struct {
	system.Info
	address string
}

// describe asks the daemon once, and not in Open: the answer is slow to come.
func (d *dockerDriver) describe(ctx context.Context) (*daemon, error) {
	if known := d.daemon.Load(); known != nil {
		return known, nil
	}
	info, err := d.api.Info(ctx)
	if err != nil {
		return nil, failed("ask the daemon what it can do", err)
	}
	if _, ok := info.Runtimes[d.runtime]; !ok && d.runtime != "" && !strings.HasPrefix(d.runtime, "io.containerd.") {
		return nil, fault.Unsupported.Errorf("the daemon has no runtime %q: add it to daemon.json, or use one of %s",
			d.runtime, strings.Join(slices.Sorted(maps.Keys(info.Runtimes)), ", "))
	}
	d.daemon.Store(&daemon{Info: info, address: d.api.DaemonHost()})
	return d.daemon.Load(), nil
}

// arch is the daemon's architecture as GOARCH spells it.
func (d *daemon) arch() string {
	switch d.Architecture {
	case "x86_64":
		return "amd64"
	case "aarch64":
		return "arm64"
	}
	return d.Architecture
}

// inDesktop reports whether the daemon is in a virtual machine that shares this
// user's files with it.
func (d *daemon) inDesktop() bool {
	return runtime.GOOS != "linux" || d.OperatingSystem == "Docker Desktop"
}

// sharesFiles reports whether a path means the same to the daemon as it does here.
// A socket may have been forwarded from another machine, or into a container.
func (d *daemon) sharesFiles() bool {
	if !strings.HasPrefix(d.address, "unix://") && !strings.HasPrefix(d.address, "npipe://") {
		return false
	}
	hostname, _ := os.Hostname()
	return d.inDesktop() || d.Name == hostname
}

// whyNoQuotas returns why the daemon cannot bound a container's files. It returns ""
// if the storage driver either does so when asked, or refuses to. All others accept
// the request and ignore it.
func (d *daemon) whyNoQuotas() string {
	const drivers = "it takes the storage driver overlay2 on XFS with pquota, btrfs or zfs"
	onXFS := slices.Contains(d.DriverStatus, [2]string{"Backing Filesystem", "xfs"})
	switch {
	case slices.Contains(d.DriverStatus, [2]string{"driver-type", "io.containerd.snapshotter.v1"}):
		// Two of its snapshotters are also named btrfs and zfs.
		return "the daemon uses the containerd image store, which has no quotas: " + drivers
	case d.Driver == "btrfs", d.Driver == "zfs", d.Driver == "overlay2" && onXFS:
		return ""
	}
	return "the daemon's storage driver, " + d.Driver + ", has no quotas here: " + drivers
}

// failed says what the daemon was asked to do, and gives its error a class.
func failed(action string, err error) error {
	if err == nil {
		return nil
	}
	err = fmt.Errorf("%s: %w", action, err)
	switch {
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return err
	case errdefs.IsNotFound(err):
		return fault.Mark(fault.NotFound, err)
	case errdefs.IsUnauthorized(err), errdefs.IsPermissionDenied(err):
		return fault.Mark(fault.Permission, err)
	case errdefs.IsInvalidArgument(err), errdefs.IsConflict(err):
		return fault.Mark(fault.Invalid, err)
	}
	// A daemon that is stopping fails in many ways, and its connections break at any point.
	return fault.Mark(fault.Unavailable, err)
}

// usesContainerdStore reports whether containerd keeps the daemon's images.
func (d *daemon) usesContainerdStore() bool {
	return slices.Contains(d.DriverStatus, [2]string{"driver-type", "io.containerd.snapshotter.v1"})
}

package docker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/client"

	"github.com/tiffin-sandbox/tiffin/adapters/internal/enforce"
	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// createTimeout bounds the one request that its caller cannot cancel.
const createTimeout = 2 * time.Minute

// dockerDriver has one container for each sandbox, and nothing else of it.
type dockerDriver struct {
	api     *client.Client
	host    driver.Host
	owner   string
	runtime string

	daemon     atomic.Pointer[daemon] // nil until describe
	guests     sync.Map               // of guestProgram, by path
	installing sync.Mutex             // held while the guest is being copied to the daemon
	closed     atomic.Bool
}

func containerName(id string) string { return "tiffin-" + id }

func (d *dockerDriver) Create(ctx context.Context, spec driver.Spec) (*driver.Machine, error) {
	if spec.Toolchains {
		return nil, &fault.Error{
			Class:  fault.Unsupported,
			Field:  "Spec.Toolchains",
			Reason: "a container cannot see this machine's toolchains",
			Hint:   "use an image that has the tools, or the local backend",
		}
	}
	daemon, err := d.describe(ctx)
	if err != nil {
		return nil, err
	}
	p := d.newPlan(spec.ID, daemon)
	if err := d.addMounts(ctx, p, daemon, spec.Mounts); err != nil {
		return nil, err
	}
	enforced, err := p.addLimits(daemon, spec)
	if err != nil {
		return nil, err
	}
	// The daemon's architecture is the image's, unless that is emulated, and an
	// emulator cannot load the guest's seccomp filter.
	guest, err := d.guest(ctx, daemon.arch())
	if err != nil {
		return nil, err
	}
	img, err := d.image(ctx, spec, daemon.arch())
	if err != nil {
		return nil, err
	}
	if err := p.setImage(img, guest); err != nil {
		return nil, err
	}
	var stacked int
	if p.config.Image, stacked, err = d.prepared(ctx, daemon, img, spec.Layers[:spec.Baseline]); err != nil {
		return nil, err
	}
	config, err := json.Marshal(img.Config)
	if err != nil {
		return nil, err
	}
	if err := d.start(ctx, p, guest); err != nil {
		return nil, err
	}
	conn, err := d.dialNew(ctx, spec.ID)
	if err != nil {
		return nil, err
	}
	return &driver.Machine{
		Conn: conn, Image: img.name, Layers: img.RootFS.Layers, Stacked: stacked, Config: config,
		Env: img.Config.Env, User: img.Config.User, Workdir: img.Config.WorkingDir,
		Isolation: driver.SharedKernel, Enforced: enforced, ImageID: img.ID,
		// A runtime with a kernel of its own may keep what is written apart from the container.
		KeepsDisk: onHostKernel(p.host.Runtime),
	}, nil
}

// dialNew is Dial for a container that has just been started.
func (d *dockerDriver) dialNew(ctx context.Context, id string) (io.ReadWriteCloser, error) {
	conn, err := d.Dial(ctx, id)
	if errors.Is(err, driver.ErrLost) {
		return nil, fault.Unavailable.Errorf("the guest did not start: %s", err.Error())
	}
	return conn, err
}

// start makes and starts a container. If it does not start, the daemon may lack the
// guest, so start installs that and tries once more.
//
// It does not look for the guest first, since that takes an archive call on the
// sandbox's container. In such a call, Docker 29.5.1 to 29.8.1 opens the target of
// each bind mount for writing, which fails on a socket and never returns on a pipe.
func (d *dockerDriver) start(ctx context.Context, p *plan, guest guestProgram) error {
	if err := d.create(ctx, p); err != nil {
		return err
	}
	err := d.startContainer(ctx, p.id)
	if err == nil || ctx.Err() != nil {
		return err
	}

	if err := d.installGuest(ctx, p, guest); err != nil {
		return fmt.Errorf("copy the guest to the daemon: %w", err)
	}
	if err := d.create(ctx, p); err != nil {
		return err
	}
	return d.startContainer(ctx, p.id)
}

func (d *dockerDriver) startContainer(ctx context.Context, id string) error {
	return failed("start the container", d.api.ContainerStart(ctx, containerName(id), container.StartOptions{}))
}

// create waits for the answer even if ctx ends. The daemon would carry on, and the
// container could appear after the Destroy that is meant to remove it.
func (d *dockerDriver) create(ctx context.Context, p *plan) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), createTimeout)
	defer cancel()
	_, err := d.api.ContainerCreate(ctx, &p.config, &p.host, nil, nil, containerName(p.id))
	if err != nil && p.host.StorageOpt != nil && strings.Contains(err.Error(), "quota") {
		return enforce.Refuse("Disk", err.Error(), "")
	}
	return failed("create the container", err)
}

func (d *dockerDriver) List(ctx context.Context) ([]driver.Status, error) {
	containers, err := d.api.ContainerList(ctx, container.ListOptions{All: true, Filters: d.owned()})
	if err != nil {
		return nil, failed("list containers", err)
	}
	var statuses []driver.Status
	for _, c := range containers {
		statuses = append(statuses, driver.Status{
			ID: c.Labels[labelSandbox], CreatedAt: time.Unix(c.Created, 0),
			Running: c.State == container.StateRunning || c.State == container.StatePaused,
		})
	}
	return statuses, nil
}

func (d *dockerDriver) Destroy(ctx context.Context, id string) error {
	// A handle can still kill its sandbox after the driver has been closed.
	if d.closed.Load() {
		defer d.api.Close()
	}
	for {
		// RemoveVolumes takes only those that the image declares, which have no name.
		err := d.api.ContainerRemove(ctx, containerName(id), container.RemoveOptions{Force: true, RemoveVolumes: true})
		if err == nil || errdefs.IsNotFound(err) {
			return nil
		}
		if !errdefs.IsConflict(err) {
			return failed("remove the container", err)
		}
		// A conflict means that another caller is removing the container.
		select {
		case <-time.After(20 * time.Millisecond):
		case <-ctx.Done():
			return fmt.Errorf("remove the container: %w: %w", context.Cause(ctx), err)
		}
	}
}

func (d *dockerDriver) Close() error {
	d.closed.Store(true)
	return d.api.Close()
}

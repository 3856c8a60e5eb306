package wsl

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/tiffin-sandbox/tiffin/adapters/images"
	"github.com/tiffin-sandbox/tiffin/adapters/internal/enforce"
	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/guest/distro"
	"github.com/tiffin-sandbox/tiffin/internal/program"
)

const (
	defaultImage = "python:3.13-slim"
	// unpackVersion changes whenever an image would be unpacked differently.
	unpackVersion = "1"
)

func (d *wslDriver) Create(ctx context.Context, spec driver.Spec) (*driver.Machine, error) {
	request, err := requestFor(spec)
	if err != nil {
		return nil, err
	}
	// The distribution is checked before the pull, which takes longer.
	if err := d.system.ensure(ctx); err != nil {
		return nil, err
	}
	img, err := d.images.ForSandbox(ctx, spec, defaultImage)
	if err != nil {
		return nil, err
	}
	request.Image = keyOf(img)
	conn, reply, err := d.open(ctx, request)
	if err == nil && len(reply.Missing) > 0 {
		conn, reply, err = d.unpackAndOpen(ctx, request, img, spec.Layers)
	}
	if errors.Is(err, errNotImported) {
		return nil, fault.Unavailable.Errorf("WSL has no distribution %s, but its disk is still there: remove %s",
			d.system.name, d.system.dir)
	}
	if err != nil {
		return nil, err
	}
	machine, err := machineOf(conn, spec, request, reply)
	if err != nil {
		return nil, err
	}
	machine.Image, machine.ImageID, machine.Layers = img.Name, img.ID, img.DiffIDs()
	machine.Config = img.RawSettings()
	machine.Env, machine.User, machine.Workdir = img.Config.Env, img.Config.User, img.Config.WorkingDir
	return machine, nil
}

func (d *wslDriver) Start(ctx context.Context, spec driver.Spec) (*driver.Machine, error) {
	request, err := requestFor(spec)
	if err != nil {
		return nil, err
	}
	request.Op = distro.Start
	conn, reply, err := d.open(ctx, request)
	if err != nil {
		return nil, unlessImported(err, fault.NotFound)
	}
	return machineOf(conn, spec, request, reply)
}

// machineOf describes a sandbox that has booted. If it fails, it closes conn.
func machineOf(
	conn io.ReadWriteCloser, spec driver.Spec, request distro.Request, reply distro.Reply,
) (*driver.Machine, error) {
	enforced, err := enforce.Gaps(reply.Gaps).Apply(driver.Limits(request.Limits), spec.Required)
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return &driver.Machine{
		Conn: conn, Isolation: driver.SharedKernel, Enforced: enforced, KeepsDisk: !reply.InMemory,
		Stacked: len(request.Layers),
	}, nil
}

func requestFor(spec driver.Spec) (distro.Request, error) {
	request := distro.Request{
		Op:       distro.Create,
		Name:     spec.ID,
		Limits:   distro.Limits(spec.Limits),
		InMemory: spec.Required.Disk != 0,
	}
	for _, layer := range driver.Stackable(spec.Layers) {
		request.Layers = append(request.Layers, layerKey(layer.Digest))
	}
	request.Inherited = max(len(request.Layers)-spec.Baseline, 0)
	if spec.Toolchains {
		return request, &fault.Error{
			Class:  fault.Unsupported,
			Field:  "Spec.Toolchains",
			Reason: "Windows programs do not run on Linux",
			Hint:   "use an image that has the tools",
		}
	}
	// Only files in memory can be bounded, and they count as memory.
	if limits := &request.Limits; request.InMemory && spec.Required.Memory == 0 && limits.Disk > limits.Memory/2 {
		limits.Memory += limits.Disk
	}
	for _, m := range spec.Mounts {
		if m.Volume == "" {
			return request, &fault.Error{
				Class:  fault.Unsupported,
				Field:  "Spec.Mounts",
				Reason: fmt.Sprintf("mount %s: Tiffin's distribution has no Windows drives", m.Source),
				Hint:   "copy the files in, or use a volume or the docker backend",
			}
		}
		request.Mounts = append(request.Mounts, distro.Mount{
			Volume: m.Volume, SubPath: m.SubPath, Target: m.Target, Writable: m.Writable,
		})
	}
	return request, nil
}

func keyOf(img *images.Image) string {
	return strings.TrimPrefix(img.ID, "sha256:") + "-" + unpackVersion
}

func layerKey(digest string) string {
	return "layer-" + strings.TrimPrefix(digest, "sha256:") + "-" + unpackVersion
}

// unpackAndOpen is open for an image or layers that the distribution did not have.
func (d *wslDriver) unpackAndOpen(
	ctx context.Context, request distro.Request, img *images.Image, layers []driver.Layer,
) (*program.Stream, distro.Reply, error) {
	done, err := d.system.lockTask(ctx, "unpack")
	if err != nil {
		return nil, distro.Reply{}, err
	}
	defer done()
	// Another process may have unpacked them while this one waited.
	conn, reply, err := d.open(ctx, request)
	if err != nil || len(reply.Missing) == 0 {
		return conn, reply, err
	}

	writers := make(map[string]func(io.Writer) error)
	writers[request.Image] = func(w io.Writer) error {
		d.host.Logger.Info("unpacking the image in WSL, once", "image", img.Name)
		return images.Flatten(ctx, w, img.Layers)
	}
	for _, layer := range layers {
		writers[layerKey(layer.Digest)] = layer.CopyTo
	}
	request.Staged = make(map[string]string)
	for _, key := range reply.Missing {
		unpacked, err := d.call(ctx, distro.Request{Op: distro.Unpack}, writers[key])
		if err != nil {
			return nil, reply, fmt.Errorf("unpack %s: %w", img.Name, err)
		}
		request.Staged[key] = unpacked.Staged
	}
	conn, reply, err = d.open(ctx, request)
	if err == nil && len(reply.Missing) > 0 {
		err = fault.Unavailable.Errorf("unpack %s: the distribution did not keep it: is its disk full?", img.Name)
	}
	return conn, reply, err
}

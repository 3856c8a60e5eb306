package fleet

import (
	"cmp"
	"context"
	"io/fs"
	"os"
	"path"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/build/dockerfile"
	"github.com/tiffin-sandbox/tiffin/internal/build/steps"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// BuildOptions are as in steps.Builder.
type BuildOptions struct {
	Network core.Network
	Limits  core.Limits
	Log     func(line string)
}

// Build calls run with a builder that keeps to the tenant's bounds. Meanwhile the build
// counts as one sandbox.
func (t *Tenant) Build(ctx context.Context, opts BuildOptions, run func(*steps.Builder) error) error {
	f, backend := t.fleet, t.fleet.client.Capabilities()
	limits, err := f.bounds.limit(opts.Limits, backend)
	if err := cmp.Or(err, f.bounds.checkNetwork(opts.Network)); err != nil {
		return err
	}
	claims, err := t.claimRoom(ctx, 1)
	if err != nil {
		return err
	}
	defer claims.cancel()
	return run(&steps.Builder{
		Client: f.client, Network: opts.Network, Limits: limits, Tenant: t.inCore(), Log: opts.Log,
		NoRegistries: !f.bounds.allowsRegistries(),
		Resolve: func(ctx context.Context, image string) (string, error) {
			return t.image(ctx, f.bounds.imageOr(image, backend))
		},
		Admit: t.AdmitStorage,
	})
}

// Go runs a build in the background, until the fleet is closed.
func (t *Tenant) Go(build func(context.Context)) { t.fleet.tasks.Go(func() { build(t.fleet.taskCtx) }) }

// SaveBuilt makes what a builder has built one of the tenant's snapshots, in place of any of
// that name. The name may be empty.
func (t *Tenant) SaveBuilt(
	ctx context.Context, builder *steps.Builder, state steps.State, name string,
) (core.Snapshot, error) {
	return t.save(ctx, name, true, func(stored string) (core.Snapshot, error) {
		return builder.Save(ctx, state, stored)
	})
}

// A DockerfileBuild is what a tenant asks to have built.
type DockerfileBuild struct {
	BuildOptions
	Request dockerfile.Request
	// Files are the context, by their paths, if the Request has no Dir.
	Files   map[string][]byte
	Tag     string
	NoCache bool
}

// BuildDockerfile builds a Dockerfile, and returns the tenant's new snapshot.
func (t *Tenant) BuildDockerfile(ctx context.Context, build DockerfileBuild) (built core.Snapshot, err error) {
	if err := (core.SnapshotOptions{Name: t.storedName(build.Tag)}).Validate(); err != nil {
		return built, t.reword(err)
	}
	switch request := &build.Request; {
	case request.Dir != "" && len(build.Files) > 0:
		err = fault.Invalid.Errorf("the context is either a folder or some files: give one")
	case request.Dir != "":
		request.Dir, err = t.fleet.bounds.hostPath(request.Dir, false)
	default:
		if request.Dir, err = os.MkdirTemp("", "tiffin-context-"); err == nil {
			defer os.RemoveAll(request.Dir)
			err = writeContext(request.Dir, build.Files)
		}
	}
	if err != nil {
		return built, err
	}
	err = t.Build(ctx, build.BuildOptions, func(builder *steps.Builder) error {
		builder.NoCache = build.NoCache
		state, err := dockerfile.Build(ctx, builder, build.Request)
		if err == nil {
			built, err = t.SaveBuilt(ctx, builder, state, build.Tag)
		}
		return err
	})
	return built, err
}

// writeContext writes files in dir, with modes that do not depend on the server's umask.
func writeContext(dir string, files map[string][]byte) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for name, data := range files {
		if !fs.ValidPath(name) {
			return fault.Invalid.Errorf("the file %.200q of the context is not a path such as src/main.py", name)
		}
		errs := []error{
			root.MkdirAll(path.Dir(name), 0o755),
			root.WriteFile(name, data, 0o644),
			root.Chmod(name, 0o644),
		}
		for parent := path.Dir(name); parent != "."; parent = path.Dir(parent) {
			errs = append(errs, root.Chmod(parent, 0o755))
		}
		if err := cmp.Or(errs...); err != nil {
			return fault.DiskFull(err)
		}
	}
	return nil
}

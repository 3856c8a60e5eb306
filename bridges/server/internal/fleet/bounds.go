package fleet

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// hostImage shows the server's own system folders.
var hostImage = driver.ImageRef{Kind: driver.HostImage}.String()

// storedNames matches the real names of tenants' snapshots, and those that core gives
// the results of set-up scripts. Another tenant can work both out.
var storedNames = regexp.MustCompile(`^(t[0-9a-f]{12}-[nu]\..+|setup-[0-9a-f]{16})$`)

// Bounds are what tenants may ask for. A zero number is no limit. Errors name the
// keys of the server's configuration.
type Bounds struct {
	// Private is for a server that one program starts for itself. It lifts the bounds
	// on images, host paths and network, and a sandbox with no TTL ends with the server,
	// or stops if it has a name or labels.
	Private bool

	// DefaultImage is empty for the backend's.
	DefaultImage string
	// Images are patterns, in which * is any text. A pattern that starts with *
	// matches only names on Docker Hub.
	Images    []string
	HostPaths []HostPath
	Network   NetworkBounds

	Max                              core.Limits
	MaxSandboxes, MaxSandboxesPerKey int
	// These are for each tenant.
	MaxSnapshots, MaxVolumes int
	MaxStorage               int64

	// Reserve is the room on the state folder's disk that no tenant may take.
	Reserve int64
	// Lifetime bounds each run of a sandbox.
	Lifetime time.Duration
}

// A HostPath is a folder or file that tenants may mount. Unless it is Writable, so
// is what lies beneath it.
type HostPath struct {
	Path     string
	Writable bool
}

// admit checks a tenant's spec, and returns it in core's names, but for its volumes.
// It makes nothing.
func (t *Tenant) admit(ctx context.Context, spec core.Spec) (_ core.Spec, err error) {
	b := &t.fleet.bounds
	backend := t.fleet.client.Capabilities()
	if !t.hasOwners {
		spec.Ephemeral, spec.StopOnClose = b.ownership(spec)
	}
	if spec.Labels, err = t.label(spec.Labels); err != nil {
		return spec, err
	}
	if spec.Image, err = t.image(ctx, b.imageOr(spec.Image, backend)); err != nil {
		return spec, err
	}
	if spec.Limits, err = b.limit(spec.Limits, backend); err != nil {
		return spec, err
	}
	if spec.Toolchains && !b.Private {
		return spec, fault.Permission.Errorf("a server does not lend its user's toolchains")
	}
	if spec.Repo != "" {
		if spec.Repo, err = b.hostPath(spec.Repo, false); err != nil {
			return spec, err
		}
	}
	if spec.History != 0 && !b.Private { // A .git that a tenant has written could name any repository.
		return spec, fault.Permission.Errorf("a shared server does not lend the history of the checkouts on its host")
	}
	if spec.SetupFiles, err = b.setupFiles(spec.SetupFiles); err != nil {
		return spec, err
	}
	spec.Mounts = slices.Clone(spec.Mounts)
	for i, m := range spec.Mounts {
		if m.Source != "" {
			spec.Mounts[i].Source, err = b.hostPath(m.Source, m.Writable)
		}
		if err != nil {
			return spec, err
		}
	}
	spec.Tenant = t.inCore()
	err = b.admitNetwork(&spec)
	return spec, err
}

// ownership says whether a new sandbox ends or stops with the server. The labels are the
// client's own.
func (b *Bounds) ownership(spec core.Spec) (ephemeral, stopOnClose bool) {
	isOwned := b.Private && spec.TTL == 0
	isKept := spec.Name != "" || len(spec.Labels) > 0 || spec.Keep != 0
	return isOwned && !isKept, isOwned && isKept
}

// inCore returns what core calls the tenant. A private server shares its names and its
// set-up results with its user's other programs.
func (t *Tenant) inCore() core.Tenant {
	if t.fleet.bounds.Private {
		return ""
	}
	return core.Tenant(t.prefix)
}

// imageOr fills in the default image. Where that is the host image it names it, since
// being the default does not make it allowed.
func (b *Bounds) imageOr(ref string, backend core.Capabilities) string {
	ref = cmp.Or(ref, b.DefaultImage)
	if ref == "" && backend.HostImage {
		return hostImage
	}
	return ref
}

// image returns what core calls an image or a snapshot that the tenant may use.
func (t *Tenant) image(ctx context.Context, ref string) (string, error) {
	b, client := &t.fleet.bounds, t.fleet.client
	if ref == "" {
		return "", nil
	}
	own, err := t.Snapshot(ctx, ref)
	if err != nil && !errors.Is(err, core.ErrNotFound) {
		return "", err
	}
	if err == nil {
		if own.Image == hostImage && !b.names(hostImage) { // The snapshot was taken under other bounds.
			return "", fault.Permission.Errorf(
				"snapshot %.80q is of the image %q, which the server does not allow (allow.images)", ref, hostImage)
		}
		return own.ID, nil
	}
	if b.names(ref) {
		return ref, nil
	}
	// No pattern may reach another tenant's snapshot, and no answer may tell of one.
	_, err = client.Snapshot(ctx, ref)
	if errors.Is(err, core.ErrUnavailable) || ctx.Err() != nil {
		return "", cmp.Or(ctx.Err(), err)
	}
	if err == nil || storedNames.MatchString(ref) {
		return "", errNoSnapshot(ref)
	}
	if !slices.ContainsFunc(b.Images, func(pattern string) bool { return matchImage(pattern, ref) }) {
		return "", fault.Permission.Errorf("the server does not allow the image %.200q (allow.images)", ref)
	}
	return ref, nil
}

// names reports whether an image is allowed with no need of a pattern.
func (b *Bounds) names(ref string) bool {
	return b.Private || ref == b.DefaultImage || slices.Contains(b.Images, ref)
}

// matchImage matches a pattern. A bare wildcard must not reach the host's files or
// make it call a registry of the client's choice.
func matchImage(pattern, ref string) bool {
	first, _, hasPath := strings.Cut(ref, "/")
	onDisk := driver.ParseImage(ref).IsOnHost()
	isHost := strings.ContainsAny(first, ".:") || first == "localhost" || first != strings.ToLower(first)
	elsewhere := hasPath && isHost
	if ref == hostImage || strings.Contains(ref, "..") || strings.HasPrefix(pattern, "*") && (onDisk || elsewhere) {
		return false
	}
	parts := strings.Split(pattern, "*")
	rest, ok := strings.CutPrefix(ref, parts[0])
	if len(parts) == 1 {
		return ok && rest == ""
	}
	for _, part := range parts[1 : len(parts)-1] {
		if ok {
			_, rest, ok = strings.Cut(rest, part)
		}
	}
	return ok && strings.HasSuffix(rest, parts[len(parts)-1])
}

// hostPath returns the real path of one that tenants may mount.
func (b *Bounds) hostPath(path string, writable bool) (string, error) {
	if b.Private {
		return path, nil
	}
	resolved, err := filepath.EvalSymlinks(path)
	allowed, swappable := false, false
	for _, p := range b.HostPaths {
		root, rootErr := filepath.EvalSymlinks(p.Path)
		rel, relErr := filepath.Rel(root, resolved)
		if cmp.Or(err, rootErr, relErr) == nil && filepath.IsLocal(rel) {
			allowed = allowed || p.Writable || !writable
			// A sandbox could put a link there between this check and the mount.
			swappable = swappable || p.Writable && rel != "."
		}
	}
	if !allowed || swappable { // The error is the same whether or not the path exists.
		return "", fault.Permission.Errorf(
			"the server does not allow this use of the host path %.200q (allow.host_paths)", path)
	}
	return resolved, nil
}

// setupFiles returns the real paths of the files that a tenant's set-up script may see. On a
// shared server each must exist as it is written, so that no glob can lead anywhere else.
func (b *Bounds) setupFiles(names []string) (_ []string, err error) {
	paths := slices.Clone(names) // With none it stays nil, so that the spec still matches a pool's.
	for i, name := range names {
		if paths[i], err = b.hostPath(name, false); err != nil {
			return nil, err
		}
	}
	return paths, nil
}

// limit checks the limits that were asked for, and asks for the maximum where
// the default on a backend is over it.
func (b *Bounds) limit(l core.Limits, backend core.Capabilities) (core.Limits, error) {
	defaults := core.DefaultLimits()
	err := cmp.Or(
		bound("cpus", &l.CPUs, defaults.CPUs, b.Max.CPUs),
		bound("pids", &l.PIDs, defaults.PIDs, b.Max.PIDs),
		bound("disk", &l.Disk, defaults.Disk, b.Max.Disk),
	)
	if backend.DiskIsMemory { // A disk that is asked for then adds to the default memory limit.
		defaults.Memory += min(l.Disk, b.Max.Memory)
	}
	err = cmp.Or(err, bound("memory", &l.Memory, defaults.Memory, b.Max.Memory))
	return l, err
}

func bound[N int | int64 | float64](name string, value *N, fallback, limit N) error {
	switch {
	case over(*value, limit):
		return fault.Permission.Errorf("%s of %v is over the server's maximum of %v (limits.%[1]s)",
			name, *value, limit)
	case *value == 0 && (fallback == 0 || over(fallback, limit)):
		*value = limit
	}
	return nil
}

func over[N int | int64 | float64](value, limit N) bool { return limit > 0 && value > limit }

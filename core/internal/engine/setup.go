package engine

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/core/internal/network"
	"github.com/tiffin-sandbox/tiffin/core/internal/state"
	"github.com/tiffin-sandbox/tiffin/internal/cachename"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/safetext"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

const (
	// setupLinesShown is how much of a failed script's output its error quotes.
	setupLinesShown = 20
	// tailSize is how much of a command's output is kept for an error to quote from.
	tailSize = 64 << 10
)

// createAfterSetup creates a sandbox from the snapshot that spec.Setup leaves.
func (e *Engine) createAfterSetup(ctx context.Context, spec control.Spec) (*handle, error) {
	snapshot, err := e.setupResult(ctx, spec, "")
	if err != nil {
		return nil, fault.InField("Spec.Setup", err)
	}
	h, err := e.createFrom(ctx, spec, snapshot)
	if err == nil {
		return h, nil
	}
	_, findErr := e.layers.Find(state.Saved, snapshot.Name)
	if !errors.Is(err, errImageChanged) && !errors.Is(findErr, fault.NotFound) {
		return nil, err
	}

	// The image's name has come to mean another image, or a prune has just taken the
	// result. So the script runs once more.
	snapshot, err = e.setupResult(ctx, spec, snapshot.ID)
	if err != nil {
		return nil, fault.InField("Spec.Setup", err)
	}
	return e.createFrom(ctx, spec, snapshot)
}

// setupResult returns the cached snapshot of spec.Setup. It runs the script if there
// is none, or only the one whose id is staleID.
func (e *Engine) setupResult(
	ctx context.Context, spec control.Spec, staleID string,
) (*state.Manifest, error) {
	name, err := e.setupName(ctx, spec)
	if err != nil {
		return nil, err
	}
	cached, err := e.layers.Find(state.Saved, name)
	if err == nil && cached.ID != staleID {
		e.layers.MarkUsed(cached.Location)
		return cached, nil
	}

	// Of many callers, one runs the script and the others find its result.
	unlock, err := e.layers.Lock(ctx, name)
	if err != nil {
		return nil, err
	}
	defer unlock()
	cached, err = e.layers.Find(state.Saved, name)
	if err == nil && cached.ID != staleID {
		return cached, nil
	}
	if errors.Is(err, fault.Unavailable) {
		return nil, err
	}
	if !errors.Is(err, fault.NotFound) { // It is stale or damaged.
		if err := e.RemoveSnapshot(ctx, name); err != nil {
			return nil, err
		}
	}

	result, err := e.runSetup(ctx, setupSpec(spec), spec, name)
	if err != nil {
		return nil, err
	}
	if e.opts.MaxSetups > 0 {
		return result, e.layers.TrimSaved(cachename.Glob, e.opts.MaxSetups)
	}
	return result, nil
}

// setupName returns the name under which the result of spec.Setup is cached. The text
// that is hashed is a stored format: to change it is to lose every cached result.
func (e *Engine) setupName(ctx context.Context, spec control.Spec) (string, error) {
	image, err := spec.Image.Abs()
	if err != nil {
		return "", err
	}
	beneath := driver.Spec{Image: image.String(), Toolchains: spec.Toolchains}
	if image.Kind == driver.NamedImage {
		snapshot, err := e.layers.Find(state.Saved, image.Name)
		if errors.Is(err, fault.Unavailable) {
			return "", err
		}
		if err == nil {
			image.Name = snapshot.ID // A name may come to mean another snapshot.
			beneath.Image = snapshot.Image.String()
			beneath.Toolchains = spec.Toolchains || snapshot.Toolchains
		}
	}
	script := spec.Setup
	if spec.Tenant != "" {
		// A tenant's network rules and limits shape the result too.
		script = fmt.Sprintf(": %s; %s", spec.Tenant, script)
	}
	inputs := fmt.Appendf(nil, "%q %q %t %q", e.primary.name, image, spec.Toolchains, script)
	if files := spec.HostFiles.Setup; files != nil {
		inputs = fmt.Appendf(inputs, " %q %s", spec.Workdir, files.Hash)
	}
	if fingerprinter, ok := e.primary.Driver.(driver.Fingerprinter); ok {
		fingerprint, err := fingerprinter.Fingerprint(ctx, beneath)
		if err != nil {
			return "", err
		}
		inputs = append(inputs, fingerprint...)
	}
	return cachename.For(inputs), nil
}

// runSetup runs spec.Setup in a sandbox like own, and saves a snapshot with a name.
func (e *Engine) runSetup(ctx context.Context, own, spec control.Spec, name string) (*state.Manifest, error) {
	e.opts.Logger.Info("running the set-up script, once", "snapshot", name)
	h, err := e.create(ctx, own)
	if err != nil {
		return nil, err
	}
	defer h.Close()
	// This sandbox has no secrets of its own, but the script may quote one of the caller's.
	h.trail.Mask(network.SecretValues(spec.Secrets))
	record, err := h.record(ctx)
	if err != nil {
		return nil, err
	}
	if e.opts.ManualKeepAlive { // The caller never sees this handle, so it cannot renew it.
		h.renewWhileOpen(record)
	}

	var output tailBuffer
	// Without -e, a failed step would be cached as a success if the last step worked.
	// The option shares the script's first line, so that the shell's line numbers hold.
	script := wire.StartRequest{Script: wire.Text("set -e; " + spec.Setup), Combine: true}
	outcome, err := h.Commands().Run(ctx, script, control.Streams{Output: output.add})
	if err != nil {
		return nil, err
	}
	if outcome.Exit.ExitCode != 0 {
		lines := []string{fmt.Sprintf("the script failed (%s)", outcome.Exit)}
		lines = append(lines, output.lastLines(setupLinesShown)...)
		refusals, _ := h.Refusals() // They only add to this error.
		for _, refusal := range refusals {
			lines = append(lines, refusal.String())
		}
		return nil, fault.Invalid.Errorf("%s", strings.Join(lines, "\n"))
	}
	return h.saveSnapshot(ctx, record, state.Saved, control.SnapshotOptions{Name: name})
}

// setupSpec returns the sandbox in which spec.Setup runs. It has nothing that is not
// in the cache's key and could shape the result: no variables, mounts or user.
func setupSpec(spec control.Spec) control.Spec {
	rules := spec.Network
	rules.Allow = append([]string{"@registries"}, rules.Allow...)
	own := control.Spec{
		Image:      spec.Image,
		Toolchains: spec.Toolchains,
		Limits:     spec.Limits,
		Network:    rules,
		Tenant:     spec.Tenant,
		Ephemeral:  true,
	}
	if files := spec.HostFiles.Setup; files != nil {
		own.Workdir = spec.Workdir
		own.Prepare = func(ctx context.Context, to control.Files) error { return copySetupFiles(ctx, files, to) }
	}
	return own
}

// A tailBuffer keeps at least the last tailSize bytes of a command's output.
type tailBuffer struct {
	data []byte
}

func (t *tailBuffer) add(chunk control.Chunk) error {
	t.data = append(t.data, chunk.Data...)
	if len(t.data) > 2*tailSize {
		t.data = append(t.data[:0], t.data[len(t.data)-tailSize:]...)
	}
	return nil
}

func (t *tailBuffer) String() string { return string(t.data) }

// lastLines returns up to n lines, each shortened and safe to print.
func (t *tailBuffer) lastLines(n int) []string {
	lines := strings.FieldsFunc(t.String(), func(r rune) bool { return r == '\n' || r == '\r' })
	lines = lines[max(len(lines)-n, 0):]
	for i, line := range lines {
		lines[i] = fmt.Sprintf("%.500s", safetext.Printable(strings.ReplaceAll(line, "\t", " ")))
	}
	return lines
}

package engine

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tiffin-sandbox/tiffin/core/internal/state"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// resolve returns the id that ref stands for: it is an id, the name of one of the user's
// own sandboxes, or the start of exactly one id. The sandbox need not exist.
func (e *Engine) resolve(ctx context.Context, ref string) (string, error) {
	if state.IsSandboxID(ref) && e.dir.IsKnown(ref) {
		return ref, nil
	}
	if state.CheckName(ref) != nil {
		return "", errNoSandbox(ref)
	}
	named, err := e.dir.Named("", ref)
	if err != nil || named != "" && e.dir.HasRecord(named) {
		return named, err
	}
	if state.IsSandboxID(ref) {
		return ref, nil
	}

	matches, err := e.idsMatching(ctx, ref)
	switch {
	case err != nil:
		return "", err
	case len(matches) == 0:
		return "", errNoSandbox(ref)
	case len(matches) > 1:
		ambiguous := fault.Invalid.Errorf("%q is the start of %d sandboxes' ids", ref, len(matches))
		return "", fault.WithHint(ambiguous, "give more of it")
	}
	return matches[0], nil
}

// idsMatching returns the ids that start with a prefix.
func (e *Engine) idsMatching(ctx context.Context, prefix string) ([]string, error) {
	dir, ids, err := e.listDir()
	if err != nil {
		return nil, err
	}
	known := make(map[string]bool)
	for _, id := range ids {
		known[id] = dir.HasRecord(id)
	}
	if e.primary.records.Shared() { // Other machines' sandboxes are only in the runtime.
		statuses, err := e.primary.statuses(ctx)
		if err != nil {
			return nil, err
		}
		for id := range statuses {
			known[id] = true
		}
	}
	var matches []string
	for id, exists := range known {
		if exists && state.IsSandboxID(id) && strings.HasPrefix(id, prefix) {
			matches = append(matches, id)
		}
	}
	return matches, nil
}

// takeName gives a Spec's name, if it has one, to a sandbox that is about to be created.
// Others who want the name wait until release is called, by when there is a record.
func (e *Engine) takeName(ctx context.Context, spec control.Spec, id string) (release func(), err error) {
	if spec.Name == "" {
		return func() {}, nil
	}
	release, err = e.dir.LockName(ctx, spec.Tenant, spec.Name)
	if err != nil {
		return nil, fault.DiskFull(err)
	}
	err = e.checkNameIsFree(ctx, spec)
	if err == nil {
		err = fault.DiskFull(e.dir.SetName(spec.Tenant, spec.Name, id))
	}
	if err != nil {
		release()
		return nil, err
	}
	return release, nil
}

// checkNameIsFree fails if a sandbox that has not ended has a Spec's name.
func (e *Engine) checkNameIsFree(ctx context.Context, spec control.Spec) error {
	if spec.Name == "" {
		return nil
	}
	id, err := e.dir.Named(spec.Tenant, spec.Name)
	if id == "" || !e.dir.HasRecord(id) || e.hasEnded(ctx, id) {
		return err
	}
	return &fault.Error{
		Class:  fault.Exists,
		Field:  "Spec.Name",
		Reason: fmt.Sprintf("sandbox %s is already named %q", id, spec.Name),
		Hint:   "use that one, kill it, or choose another name",
	}
}

// hasEnded reports whether a sandbox is known to have ended, though no sweep has removed it.
func (e *Engine) hasEnded(ctx context.Context, id string) bool {
	b, record, err := e.find(ctx, id)
	if err != nil {
		return errors.Is(err, fault.NotFound)
	}
	if _, ended := record.HasEnded(time.Now()); ended {
		return true
	}
	_, lives := e.settleListed(ctx, b, record)
	return !lives
}

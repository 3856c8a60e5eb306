package batch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tiffin-sandbox/tiffin/cmd/tiffin/internal/batch/frozen"
	"github.com/tiffin-sandbox/tiffin/cmd/tiffin/internal/transfer"
	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// An envRecipe is all that shapes the files that a trial starts with, but for the task's
// inline ones. Its paths are in the store of frozen files.
type envRecipe struct {
	// spec lacks the checkout, and the image that the Dockerfile gives.
	spec       core.Spec
	dockerfile string
	repo       *frozen.Checkout
	// setupSeesRepo is for a task's own script. That of --setup sees the files of --setup-file.
	setupSeesRepo bool
	copies        []Copy
}

// An environment is a recipe that is prepared for the first trial that needs it, and kept
// as a snapshot until the last has ended.
type environment struct {
	envRecipe
	// users counts the trials that have yet to end.
	users atomic.Int64

	mu       sync.Mutex // guards the fields below, and is held while the environment is prepared
	snapshot string
	// refusal is why it can never be prepared. A set-up script must not fail anew for each trial.
	refusal error
}

// image returns what a trial's sandbox starts from.
func (e *environment) image(ctx context.Context, r *runner) (string, error) {
	if e.dockerfile == "" && e.spec.Setup == "" && e.repo == nil && len(e.copies) == 0 {
		return e.spec.Image, nil
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.snapshot != "" || e.refusal != nil {
		return e.snapshot, e.refusal
	}
	began := time.Now()
	err := r.whenThereIsRoom(ctx, func() (err error) {
		e.snapshot, err = e.prepare(ctx, r)
		return err
	})
	err = r.disk.blame(err, began)
	if err != nil && !mayPass(err) && !isFullQuota(err) {
		e.refusal = err
	}
	return e.snapshot, err
}

// prepare builds, sets up and fills a sandbox, and returns its snapshot.
func (e *environment) prepare(ctx context.Context, r *runner) (snapshot string, err error) {
	tooSlow := fault.Invalid.Errorf("the environment was not ready after %s (--prepare-timeout)", r.PrepareTimeout)
	ctx, cancel := context.WithTimeoutCause(ctx, r.PrepareTimeout, tooSlow)
	defer cancel()
	defer func() {
		if err != nil && ctx.Err() != nil {
			err = context.Cause(ctx)
		}
	}()

	spec := e.spec
	spec.Ephemeral = true
	if e.dockerfile != "" {
		if spec.Image, err = r.build(ctx, &e.envRecipe); err != nil {
			return "", fmt.Errorf("dockerfile: %w", err)
		}
	}
	if e.repo != nil {
		dir, release, err := e.repo.Open(ctx)
		if err != nil {
			return "", err
		}
		defer release()
		spec.Repo = dir
	}
	if e.repo != nil && e.setupSeesRepo {
		if spec.SetupFiles, err = workTreeOf(spec.Repo); err != nil {
			return "", err
		}
	}

	sb, err := r.client.Create(ctx, spec)
	if err != nil {
		return "", err
	}
	leaveQuota := r.quota.acquire()
	defer leaveQuota()
	defer r.kill(ctx, sb)
	if err := placeCopies(ctx, sb.Files, e.copies); err != nil {
		return "", err
	}
	saved, err := sb.Snapshot(ctx, core.SnapshotOptions{Name: newCacheName()})
	return saved.ID, err
}

// workTreeOf returns what a checkout holds beside its .git.
func workTreeOf(dir string) (paths []string, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.Name() != ".git" {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths, err
}

// explainMissing takes the error of a create from image. If a prune has taken that snapshot,
// it has the environment prepared again, and returns an error that is worth a retry.
func (e *environment) explainMissing(ctx context.Context, r *runner, image string, err error) error {
	if !errors.Is(err, core.ErrNotFound) || image == e.spec.Image {
		return err
	}
	if _, findErr := r.client.Snapshot(ctx, image); !errors.Is(findErr, core.ErrNotFound) {
		return err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.snapshot == image {
		e.snapshot = ""
	}
	return fault.Unavailable.Errorf("its prepared snapshot has been removed")
}

// release notes that a trial has ended.
func (e *environment) release(ctx context.Context, r *runner) {
	if e.users.Add(-1) == 0 {
		e.discard(ctx, r)
	}
}

// discard removes the snapshot, if there is one.
func (e *environment) discard(ctx context.Context, r *runner) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.snapshot != "" {
		r.removeSnapshot(ctx, e.snapshot)
		e.snapshot = ""
	}
}

// A copyError is a failure to put the host's files in a sandbox.
type copyError struct{ error }

func (e *copyError) Unwrap() error { return e.error }

func placeCopies(ctx context.Context, files *core.Files, copies []Copy) error {
	for _, c := range copies {
		if _, err := transfer.Place(ctx, files, c.Host, c.Guest); err != nil {
			return &copyError{err}
		}
	}
	return nil
}

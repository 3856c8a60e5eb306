package batch

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"path/filepath"
	"sync"
	"time"

	"github.com/tiffin-sandbox/tiffin/builder"
	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/cachename"
)

// build builds a recipe's Dockerfile, and returns a snapshot that stays as a cache. Each build
// ends with a new snapshot, but core caches a set-up script by the id of its image. So this
// returns the first snapshot that had the same contents.
func (r *runner) build(ctx context.Context, recipe *envRecipe) (string, error) {
	lock, _ := r.building.LoadOrStore(recipe.dockerfile, new(sync.Mutex))
	lock.(*sync.Mutex).Lock()
	defer lock.(*sync.Mutex).Unlock()
	built, err := builder.Build(ctx, r.client, filepath.Dir(recipe.dockerfile), builder.Options{
		Tag: newCacheName(), File: recipe.dockerfile, Network: recipe.spec.Network, Limits: recipe.spec.Limits,
	})
	if err != nil {
		return "", err
	}
	defer r.removeSnapshot(ctx, built.ID)
	name := cachename.For([]byte(contentsOf(built)))
	if _, err := r.client.Snapshot(ctx, name); !errors.Is(err, core.ErrNotFound) {
		return name, err
	}

	sb, err := r.client.Create(ctx, core.Spec{Image: built.ID, Workdir: "/", User: superuser, Ephemeral: true})
	if err != nil {
		return "", err
	}
	defer r.kill(ctx, sb)
	_, err = sb.Snapshot(ctx, core.SnapshotOptions{Name: name, Config: built.Config})
	if errors.Is(err, core.ErrExists) { // Another build has got there first.
		return name, nil
	}
	return name, err
}

// contentsOf returns a text that is the same for snapshots with the same files and settings.
func contentsOf(s core.Snapshot) string {
	contents := []any{s.Image, s.ImageLayers, s.Layers, s.Config, s.Workdir, s.User}
	text, _ := json.Marshal(contents) // They are plain data.
	return string(text)
}

// newCacheName returns an unused name of the kind that core takes for a cache. A prune removes
// such snapshots, and so also those of a batch that was killed before it could.
func newCacheName() string { return cachename.For([]byte(rand.Text())) }

// removeSnapshot works even if ctx has ended.
func (r *runner) removeSnapshot(ctx context.Context, id string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	if err := r.client.RemoveSnapshot(ctx, id); err != nil && !errors.Is(err, core.ErrNotFound) {
		r.Notice("%v (`tiffin snapshot rm %s` removes it)", err, id)
	}
}

package batch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tiffin-sandbox/tiffin/cmd/tiffin/internal/batch/frozen"
	"github.com/tiffin-sandbox/tiffin/cmd/tiffin/internal/transfer"
	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// Freeze readies tasks for [Run]. It copies the host's files that they name into store, and
// finds the snapshots that they name, so that nothing can change beneath the batch. A task
// that names what it cannot have becomes a bad line. A fault in what the flags name is an error.
func Freeze(
	ctx context.Context, client *core.Client, store *frozen.Store, defaults Defaults, tasks []*Task,
) (ready []*Task, bad []LineError, err error) {
	f := &freezer{
		Defaults: defaults, client: client, store: store,
		snapshots: make(map[string]*core.Snapshot), environments: make(map[string]*environment),
	}
	if len(defaults.Spec.SetupFiles) > 0 {
		if f.setupFiles, err = store.SetupFiles(ctx, defaults.Spec.SetupFiles, defaults.Spec.Repo); err != nil {
			return nil, nil, fmt.Errorf("--setup-file: %w", err)
		}
	}
	for _, task := range tasks {
		err := f.freeze(ctx, task)
		_, isShared := errors.AsType[*sharedError](err)
		switch {
		case err == nil:
			ready = append(ready, task)
		case isShared || ctx.Err() != nil:
			return nil, nil, err
		default:
			bad = append(bad, LineError{task.line, err})
		}
	}
	return ready, bad, nil
}

// A sharedError is the fault of a flag or of the backend, and not of one line.
type sharedError struct{ error }

func (e *sharedError) Unwrap() error { return e.error }

// A freezer holds what the tasks of one Freeze share.
type freezer struct {
	Defaults
	client     *core.Client
	store      *frozen.Store
	setupFiles frozen.Copy
	// snapshots has nil for the name of an image that is no snapshot.
	snapshots    map[string]*core.Snapshot
	environments map[string]*environment
}

// freeze gives a task its environment, and the hash of its inputs.
func (f *freezer) freeze(ctx context.Context, task *Task) error {
	recipe, inputs := f.recipeOf(task), newDigester()
	none := inputs.sum()
	for _, step := range []func(context.Context, *Task, *envRecipe, digester) error{
		f.freezeImage, f.freezeDockerfile, f.freezeRepo, f.freezeCopies,
	} {
		if err := step(ctx, task, &recipe, inputs); err != nil {
			return err
		}
	}
	if len(task.spec.SetupFiles) > 0 {
		recipe.spec.SetupFiles = []string{f.setupFiles.Path}
		inputs.add("setup files", f.setupFiles.Hash)
	}
	if sum := inputs.sum(); sum != none {
		task.inputs = sum
	}
	key := fmt.Sprintf("%#v", recipe) // The store gives the same checkout the same address.
	if f.environments[key] == nil {
		f.environments[key] = &environment{envRecipe: recipe}
	}
	task.env = f.environments[key]
	return nil
}

// recipeOf returns the parts of a task's environment that name nothing of the host's.
func (f *freezer) recipeOf(task *Task) envRecipe {
	spec := task.spec
	return envRecipe{setupSeesRepo: task.own.setup != "", spec: core.Spec{
		Image: spec.Image, Toolchains: spec.Toolchains, Setup: spec.Setup, Mounts: spec.Mounts,
		Workdir: spec.Workdir, User: spec.User, Limits: spec.Limits, Secrets: spec.Secrets,
		Labels: f.Spec.Labels,
		// A task's own policy is for its agent, and an agent with no network still needs packages.
		Network: f.Spec.Network,
	}}
}

func (f *freezer) freezeImage(ctx context.Context, task *Task, recipe *envRecipe, inputs digester) error {
	name := task.spec.Image
	image := driver.ParseImage(name)
	// Without the flag, a task's image is trusted, as it was before tasks could name other files.
	isBounded := len(f.AllowedPaths) > 0 && name != f.Spec.Image
	if isBounded && image.IsOnHost() && image.Kind != driver.HostImage {
		_, onHost, _ := strings.Cut(name, ":")
		if _, err := f.flagPath(onHost); err != nil {
			return fmt.Errorf("image: %w", err)
		}
	}
	if image.Kind != driver.NamedImage {
		return nil
	}
	snapshot, isKnown := f.snapshots[name]
	if !isKnown {
		found, err := f.client.Snapshot(ctx, name)
		if err == nil {
			snapshot = &found
		} else if !isRefusal(err) { // If the name is at fault, the task's create says how.
			return &sharedError{err}
		}
		f.snapshots[name] = snapshot
	}
	if snapshot == nil {
		return nil
	}
	recipe.spec.Image = snapshot.ID
	inputs.add("snapshot", contentsOf(*snapshot)) // A build that is all cached gives the same files a new id.
	return nil
}

func (f *freezer) freezeDockerfile(ctx context.Context, task *Task, recipe *envRecipe, inputs digester) error {
	if task.own.dockerfile == "" {
		return nil
	}
	file, err := f.findDockerfile(task.own.dockerfile)
	if err != nil {
		return fmt.Errorf("dockerfile: %w", err)
	}
	copied, err := f.store.Dockerfile(ctx, file)
	if err != nil {
		return fmt.Errorf("dockerfile: %w", err)
	}
	recipe.dockerfile = copied.Path
	inputs.add("dockerfile", copied.Hash)
	return nil
}

// findDockerfile takes the path of a Dockerfile or of its folder, all of which must be allowed.
func (f *freezer) findDockerfile(written string) (string, error) {
	file, err := f.hostPath(written)
	if err != nil {
		return "", err
	}
	if info, err := os.Stat(file); err == nil && info.IsDir() {
		file = filepath.Join(file, "Dockerfile")
	}
	if info, err := os.Lstat(file); err != nil || !info.Mode().IsRegular() {
		return "", fmt.Errorf("%.200q is missing, or is not a regular file", file)
	}
	_, err = f.hostPath(filepath.Dir(file))
	return file, err
}

func (f *freezer) freezeRepo(ctx context.Context, task *Task, recipe *envRecipe, inputs digester) (err error) {
	dir, own := task.spec.Repo, task.own
	if dir == "" {
		return nil
	}
	if own.repo != "" {
		dir, err = f.hostPath(own.repo)
	} else if own.revision != "" { // --repo alone lends no more than its work tree.
		dir, err = f.flagPath(dir)
	}
	if err == nil {
		recipe.repo, err = f.store.Checkout(ctx, dir, own.revision, task.spec.History != 0)
	}
	switch {
	case err != nil && own.repo == "" && own.revision == "":
		return &sharedError{fmt.Errorf("--repo: %w", err)}
	case err != nil:
		return fmt.Errorf("repo %.200q: %w", task.spec.Repo, err)
	}
	recipe.spec.History = task.spec.History
	inputs.add("repo", recipe.repo.Hash)
	return nil
}

func (f *freezer) freezeCopies(ctx context.Context, task *Task, recipe *envRecipe, inputs digester) error {
	trusted := func(name string) (string, error) { return name, nil }
	shared, err := f.copyAll(ctx, f.Copies, trusted, inputs)
	if err != nil {
		return &sharedError{fmt.Errorf("--copy: %w", err)}
	}
	own, err := f.copyAll(ctx, task.own.copies, f.hostPath, inputs)
	if err != nil {
		return fmt.Errorf("copy: %w", err)
	}
	for _, c := range slices.Concat(shared, own) {
		if isSaved(task.spec, c.Guest) {
			recipe.copies = append(recipe.copies, c)
		} else {
			task.unsavedCopies = append(task.unsavedCopies, c)
		}
	}
	if v := task.verifier; v != nil {
		if v.frozenCopies, err = f.copyAll(ctx, v.copies, f.hostPath, inputs); err != nil {
			return fmt.Errorf("verifier: copy: %w", err)
		}
	}
	return nil
}

// isSaved reports whether a snapshot of a sandbox has a path.
func isSaved(spec core.Spec, name string) bool {
	if !path.IsAbs(name) {
		name = path.Join(cmp.Or(spec.Workdir, wire.DefaultWorkdir), name)
	}
	isOnMount := func(mount core.Mount) bool { return isWithin(name, mount.Target) }
	return !isWithin(name, "/dev") && !slices.ContainsFunc(spec.Mounts, isOnMount)
}

// copyAll returns the same copies from the store. find says where each source is.
func (f *freezer) copyAll(
	ctx context.Context, copies []Copy, find func(string) (string, error), inputs digester,
) (stored []Copy, err error) {
	for _, c := range copies {
		source, err := find(c.Host)
		if err != nil {
			return nil, err
		}
		if _, err := transfer.StatSource(source); err != nil {
			return nil, err
		}
		copied, err := f.store.Files(ctx, source)
		if err != nil {
			return nil, err
		}
		stored = append(stored, Copy{Host: copied.Path, Guest: c.Guest})
		inputs.add("copy", copied.Hash)
	}
	return stored, nil
}

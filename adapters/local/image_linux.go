package local

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"

	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/guest/jail"
)

// An image is what a sandbox's file system starts as.
type image struct {
	name   string
	layers []jail.Source // topmost first
	binds  []jail.Bind
	env    []string

	// Only an OCI image has these.
	id, user, workdir string
	diffIDs, unpacked []string
	config            json.RawMessage
	release           func() // call it once the sandbox has pinned the unpacked layers
}

func (d *localDriver) image(ctx context.Context, spec driver.Spec) (*image, error) {
	ref := spec.ImageRef()
	if ref.Kind == driver.DefaultImage || ref.Kind == driver.HostImage {
		return d.hostImage(ctx, spec.Toolchains)
	}
	if spec.Toolchains {
		return nil, &fault.Error{
			Class:  fault.Invalid,
			Field:  "Spec.Toolchains",
			Reason: `they fit only the "host" image`,
		}
	}
	if ref.Kind == driver.DirImage {
		return d.dirImage(ref)
	}
	return d.ociImage(ctx, spec)
}

func (d *localDriver) dirImage(ref driver.ImageRef) (*image, error) {
	switch info, err := os.Stat(ref.Path); {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fault.InField("Spec.Image", fault.NotFound.Errorf("there is no directory %q", ref.Path))
	case err != nil:
		return nil, fault.Classify(err)
	case !info.IsDir():
		return nil, fault.InField("Spec.Image", fault.Invalid.Errorf("%q is not a directory", ref.Path))
	}
	ref, err := ref.Abs()
	if err != nil {
		return nil, err
	}
	top, err := d.layer("scaffold", nil, writeScaffold)
	if err != nil {
		return nil, err
	}
	return &image{name: ref.String(), layers: []jail.Source{{Path: top}, {Path: ref.Path, Callers: true}}}, nil
}

// writeScaffold writes what every sandbox has, whatever its image holds.
func writeScaffold(w *layerWriter) {
	for _, entry := range jail.Scaffold() {
		if entry.Mode.IsDir() {
			w.dir(entry.Name, entry.Mode&^fs.ModeDir)
		} else {
			w.file(entry.Name, entry.Content)
		}
	}
}

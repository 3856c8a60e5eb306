package local

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tiffin-sandbox/tiffin/adapters/images"
	"github.com/tiffin-sandbox/tiffin/adapters/internal/progress"
	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/filelock"
	"github.com/tiffin-sandbox/tiffin/internal/guest/jail"
	"github.com/tiffin-sandbox/tiffin/internal/layers"
)

const (
	// unpackVersion changes whenever a layer would be unpacked differently.
	unpackVersion = 1
	// maxOverlays is how many folders an image is unpacked to. The kernel takes
	// only a few hundred, and each slows the search for a missing file.
	maxOverlays = 64
)

// An unpackedLayer is a folder that holds the changes of an image's layers from:to.
type unpackedLayer struct {
	name     string
	from, to int
}

// planLayers plans an image's folders, oldest first: one for each layer, but one for
// all the oldest if there are too many. A layer's meaning depends on the links
// beneath it, so images share a folder only if they agree up to there.
func (d *localDriver) planLayers(img *images.Image) []unpackedLayer {
	var unpacked []unpackedLayer
	chain := sha256.New()
	fmt.Fprintln(chain, unpackVersion, d.ids)
	from := 0
	for i, layer := range img.Layers {
		fmt.Fprintln(chain, layer.DiffID)
		if len(img.Layers)-i <= maxOverlays {
			unpacked = append(unpacked, unpackedLayer{fmt.Sprintf("%x-%d", chain.Sum(nil)[:20], from), from, i + 1})
			from = i + 1
		}
	}
	return unpacked
}

func (d *localDriver) store() images.Store {
	return images.Store{Home: d.host.Home, Progress: d.host.Progress}
}

// ociImage returns an image of the store, which no prune touches until its release.
func (d *localDriver) ociImage(ctx context.Context, spec driver.Spec) (_ *image, err error) {
	stored, err := d.store().ForSandbox(ctx, spec, "")
	if err != nil {
		return nil, err
	}
	release, err := d.blockPrune(ctx)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			release()
		}
	}()
	unpacked := d.planLayers(stored)
	if slices.ContainsFunc(unpacked, d.isMissing) {
		if err := d.unpack(ctx, stored, unpacked); err != nil {
			return nil, fmt.Errorf("unpack %s: %w", stored.Name, cmp.Or(context.Cause(ctx), err))
		}
	}

	img := &image{
		name: stored.Name, id: stored.ID, diffIDs: stored.DiffIDs(), release: release, config: stored.RawSettings(),
		env: stored.Config.Env, user: stored.Config.User, workdir: stored.Config.WorkingDir,
	}
	for _, s := range slices.Backward(unpacked) {
		img.unpacked = append(img.unpacked, s.name)
		img.layers = append(img.layers, jail.Source{Path: d.path(unpackedDir, s.name)})
	}
	kind, write := "scaffold", writeScaffold
	if d.ids.Single() {
		d.fitOneID(img)
		if hasApt(img) {
			kind, write = "apt", writeAptScaffold
		}
	}
	top, err := d.layer(kind, nil, write)
	img.layers = slices.Insert(img.layers, 0, jail.Source{Path: top})
	return img, err
}

// fitOneID adjusts an image to a sandbox that has no user but its root.
func (d *localDriver) fitOneID(img *image) {
	img.env = append([]string{"TAR_OPTIONS=--no-same-owner"}, img.env...)
	if user, _, _ := strings.Cut(img.user, ":"); user != "" && user != "0" && user != "root" {
		d.host.Logger.Warn(
			"running as the sandbox's root: the image's user takes subordinate ids (see `tiffin doctor`)",
			"user", img.user,
		)
	}
	img.user = ""
}

func hasApt(img *image) bool {
	return slices.ContainsFunc(img.layers, func(layer jail.Source) bool {
		_, err := os.Lstat(filepath.Join(layer.Path, "etc/apt"))
		return err == nil
	})
}

// writeAptScaffold also keeps apt from changing to a user that does not exist.
func writeAptScaffold(w *layerWriter) {
	writeScaffold(w)
	w.dir("etc/apt/apt.conf.d", 0o755)
	w.file("etc/apt/apt.conf.d/99tiffin", "APT::Sandbox::User \"root\";\n")
}

func (d *localDriver) isMissing(s unpackedLayer) bool {
	_, err := os.Stat(d.path(unpackedDir, s.name))
	return err != nil
}

// unpack makes the unpacked layers that are missing. The caller must have called blockPrune.
func (d *localDriver) unpack(ctx context.Context, img *images.Image, unpacked []unpackedLayer) error {
	// Images that share any unpacked layer share the first, so they take turns.
	unlock, err := d.lockUnpacking(ctx, unpacked[0].name)
	if err != nil {
		return err
	}
	defer unlock()
	if !slices.ContainsFunc(unpacked, d.isMissing) {
		return nil
	}

	meter := progress.Start(d.host.Progress, "unpack "+img.Name, img.Size())
	defer meter.End()
	var stack layers.Stack
	for _, s := range unpacked {
		var size int64
		for _, layer := range img.Layers[s.from:s.to] {
			if err := stack.Apply(ctx, layer.Path); err != nil {
				return err
			}
			size += layer.Size
		}
		if !d.isMissing(s) {
			meter.Add(size)
		} else if err := d.writeUnpacked(ctx, &stack, s, meter); err != nil {
			return err
		}
	}
	return nil
}

// writeUnpacked unpacks the top of stack. What a failure leaves, Prune removes.
func (d *localDriver) writeUnpacked(
	ctx context.Context,
	stack *layers.Stack,
	s unpackedLayer,
	meter *progress.Meter,
) error {
	stream, sink := io.Pipe()
	written := make(chan error, 1)
	go func() {
		err := stack.Write(ctx, sink, s.from)
		written <- errors.Join(err, sink.Close())
	}()
	temp, err := d.unpackToTemp(ctx, meter.Reader(ctx, stream))
	err = errors.Join(err, stream.Close())
	if writeErr := <-written; !errors.Is(writeErr, io.ErrClosedPipe) {
		err = cmp.Or(writeErr, err)
	}
	if err != nil {
		return err
	}
	// A layer is trusted because it exists, so it must be whole even after a power cut.
	if err := jail.Sync(temp); err != nil {
		return err
	}
	return os.Rename(temp, d.path(unpackedDir, s.name))
}

// lockUnpacking waits until nobody else is making the unpacked layer with a name.
func (d *localDriver) lockUnpacking(ctx context.Context, name string) (unlock func(), err error) {
	if err := errors.Join(os.MkdirAll(d.path(unpackedDir), 0o700), os.MkdirAll(d.path(tempDir), 0o700)); err != nil {
		return nil, err
	}
	return filelock.Exclusive(ctx, d.path(tempDir, name+".lock"))
}

// unpackToTemp unpacks a layer to a new folder in tempDir, which it returns.
func (d *localDriver) unpackToTemp(ctx context.Context, layer io.Reader) (string, error) {
	guest, err := d.guest(ctx)
	if err != nil {
		return "", err
	}
	temp, err := os.MkdirTemp(d.path(tempDir), "layer-")
	if err != nil {
		return "", err
	}
	w := &layerWriter{ids: d.ids}
	w.own(temp, os.Chmod(temp, 0o755))
	if w.err != nil {
		return "", w.err
	}
	return temp, jail.Unpack(ctx, guest, layer, temp)
}

package local

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/guest/jail"
)

// stackedName returns the name, in unpackedDir, of a snapshot's layer. It holds only until
// the machine restarts, which spares a sync of every file: a power cut cannot leave a
// folder that is trusted and not whole.
func (d *localDriver) stackedName(digest string) string {
	sum := sha256.Sum256(fmt.Append(nil, unpackVersion, d.ids, bootID(), digest))
	return fmt.Sprintf("%x-stacked", sum[:20])
}

// stack returns the folders of as many layers as fit beneath a sandbox, topmost first. It
// unpacks those that no sandbox has used yet. Prune leaves them while core holds the layers.
func (d *localDriver) stack(ctx context.Context, layers []driver.Layer) ([]jail.Source, error) {
	if len(layers) == 0 {
		return nil, nil
	}
	release, err := d.blockPrune(ctx)
	if err != nil {
		return nil, err
	}
	defer release()
	var folders []jail.Source
	for _, layer := range driver.Stackable(layers) {
		name := d.stackedName(layer.Digest)
		if err := d.unpackStacked(ctx, layer, name); err != nil {
			return nil, cmp.Or(context.Cause(ctx), err)
		}
		folders = append(folders, jail.Source{Path: d.path(unpackedDir, name)})
	}
	slices.Reverse(folders)
	return folders, nil
}

// unpackStacked makes a layer's folder, if it is missing. What a failure leaves, Prune removes.
func (d *localDriver) unpackStacked(ctx context.Context, layer driver.Layer, name string) error {
	folder := unpackedLayer{name: name}
	if !d.isMissing(folder) {
		return nil
	}
	unlock, err := d.lockUnpacking(ctx, name)
	if err != nil {
		return err
	}
	defer unlock()
	if !d.isMissing(folder) {
		return nil
	}
	content, err := layer.Open()
	if err != nil {
		return err
	}
	defer content.Close()
	temp, err := d.unpackToTemp(ctx, content)
	if err != nil {
		// The unpacker may trip over damage before the digest shows it, and says less.
		return cmp.Or(layer.Verify(), err)
	}
	// The digest is checked at the very end, where the unpacker need not have got to.
	if _, err := io.Copy(io.Discard, content); err != nil {
		return err
	}
	return os.Rename(temp, d.path(unpackedDir, name))
}

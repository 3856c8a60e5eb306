package snapshots

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/tiffin-sandbox/tiffin/adapters/images"
	"github.com/tiffin-sandbox/tiffin/core"
)

// whiteoutPrefix starts the name of an entry that deletes a file of a lower layer.
const whiteoutPrefix = ".wh."

// Files returns the sorted paths of all that [Export] and [Push] add to a snapshot's
// image, whoever put it there. A folder's path ends in a slash.
func Files(ctx context.Context, client *core.Client, ref string) ([]string, error) {
	snapshot, err := client.Snapshot(ctx, ref)
	if err != nil {
		return nil, err
	}
	var paths []string
	err = withLayer(ctx, client, snapshot, func(_ *images.Image, open tarball.Opener) error {
		layer, err := open()
		if err != nil {
			return err
		}
		defer layer.Close()
		paths, err = pathsIn(tar.NewReader(layer))
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("list snapshot %s: %w", ref, err)
	}
	slices.Sort(paths)
	return paths, nil
}

func pathsIn(layer *tar.Reader) ([]string, error) {
	paths := []string{}
	for {
		header, err := layer.Next()
		if errors.Is(err, io.EOF) {
			return paths, nil
		}
		if err != nil {
			return nil, err
		}
		name := path.Join("/", header.Name)
		switch {
		case name == "/" || strings.HasPrefix(path.Base(name), whiteoutPrefix) && header.Size == 0:
		case header.Typeflag == tar.TypeDir:
			paths = append(paths, name+"/")
		default:
			paths = append(paths, name)
		}
	}
}

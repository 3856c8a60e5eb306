package steps

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/tiffin-sandbox/tiffin/internal/atomicfile"
)

// FromScratch returns the state of an image with no files. That is an archive in the state
// folder, which every snapshot that is built on it needs.
func (b *Builder) FromScratch(ctx context.Context) (State, error) {
	file := filepath.Join(b.Client.Home(), "scratch.tar")
	if _, err := os.Stat(file); err != nil {
		if err := writeScratch(file); err != nil {
			return State{}, fmt.Errorf("make the empty image: %w", err)
		}
	}
	return b.describe(ctx, "archive:"+file)
}

func writeScratch(file string) error {
	img, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"},
	})
	if err != nil {
		return err
	}
	emptyArchive := make([]byte, 1024)
	img, err = mutate.AppendLayers(img, static.NewLayer(emptyArchive, types.DockerUncompressedLayer))
	if err != nil {
		return err
	}
	var archive bytes.Buffer
	if err := tarball.Write(name.MustParseReference("tiffin-scratch"), img, &archive); err != nil {
		return err
	}
	return atomicfile.WriteDurably(file, archive.Bytes(), 0o600)
}

package distro

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/guest/jail"
)

const (
	// The two layers in an image's folder.
	filesLayer    = "files"
	scaffoldLayer = "scaffold"
	// imageLink, in a sandbox's folder, names its image.
	imageLink = "image"
	// volumeData is what sandboxes see of a volume.
	volumeData = "data"
	// grace spares an image that is being unpacked, or that a sandbox is starting on.
	grace = time.Hour
)

func (c *call) unpack(ctx context.Context) error {
	if err := os.MkdirAll(c.path(imagesDir), 0o700); err != nil {
		return err
	}
	dir, err := os.MkdirTemp(c.path(imagesDir), "staged-")
	if err != nil {
		return err
	}
	for name, stream := range map[string]io.Reader{filesLayer: c.input, scaffoldLayer: scaffold()} {
		layer := path.Join(dir, name)
		err = c.makeOwned(layer, 0o755)
		if err == nil {
			err = jail.Unpack(ctx, c.guest, stream, layer)
		}
		if err != nil {
			return errors.Join(err, jail.RemoveAll(ctx, dir, c.program))
		}
	}
	// Windows may stop the machine without a clean shutdown.
	unix.Sync()
	c.reply.Staged = path.Base(dir)
	return nil
}

// scaffold returns jail.Scaffold as a tar stream.
func scaffold() io.Reader {
	var stream bytes.Buffer
	w := tar.NewWriter(&stream)
	for _, entry := range jail.Scaffold() {
		header := &tar.Header{
			Typeflag: tar.TypeReg,
			Name:     entry.Name,
			Mode:     int64(entry.Mode.Perm()),
			Size:     int64(len(entry.Content)),
		}
		if entry.Mode.IsDir() {
			header.Typeflag = tar.TypeDir
		}
		if entry.Mode&fs.ModeSticky != 0 {
			header.Mode |= unix.S_ISVTX
		}
		// Writes to memory cannot fail.
		_ = w.WriteHeader(header)
		_, _ = io.WriteString(w, entry.Content)
	}
	_ = w.Close()
	return &stream
}

// take reports whether the image or the layer with a key is there, and keeps prune from it.
func (c *call) take(key string) bool {
	dir := c.path(imagesDir, key)
	if staged := c.Staged[key]; staged != "" {
		// The rename fails if another call put it there first.
		_ = os.Rename(c.path(imagesDir, staged), dir)
	}
	return os.Chtimes(dir, time.Time{}, time.Now()) == nil
}

func (c *call) prune(ctx context.Context) error {
	keep := c.Keep
	sandboxes, _ := os.ReadDir(c.path(sandboxesDir))
	for _, sandbox := range sandboxes {
		image, _ := os.Readlink(c.path(sandboxesDir, sandbox.Name(), imageLink))
		keep = append(keep, image)
	}
	errs := []error{jail.EmptyTrash(ctx, c.path(trashDir), c.program)}
	images, _ := os.ReadDir(c.path(imagesDir))
	for _, image := range images {
		info, err := image.Info()
		if err != nil || time.Since(info.ModTime()) < grace || slices.Contains(keep, image.Name()) {
			continue
		}
		// Half an image must not be left under its name.
		doomed := c.path(imagesDir, fmt.Sprint("removed-", time.Now().UnixNano()))
		if os.Rename(c.path(imagesDir, image.Name()), doomed) == nil {
			errs = append(errs, jail.RemoveAll(ctx, doomed, c.program))
		}
	}
	return errors.Join(errs...)
}

func (c *call) createVolume() error {
	if err := os.MkdirAll(c.path(volumesDir, c.Name), 0o700); err != nil {
		return err
	}
	return fault.Classify(c.makeOwned(c.path(volumesDir, c.Name, volumeData), 0o777))
}

func (c *call) removeVolume(ctx context.Context) error {
	if _, err := os.Stat(c.path(volumesDir, c.Name)); err != nil {
		return fault.Classify(err)
	}
	return jail.RemoveAll(ctx, c.path(volumesDir, c.Name), c.program)
}

// makeOwned makes a folder that belongs to the sandboxes' root.
func (c *call) makeOwned(dir string, mode fs.FileMode) error {
	if err := os.Mkdir(dir, mode); err != nil {
		return err
	}
	return errors.Join(os.Chmod(dir, mode), os.Chown(dir, c.ids.UID, c.ids.GID))
}

// install is CmdInstall.
func install(args []string) error {
	if len(args) != 2 {
		return errors.New("only Tiffin itself runs this command")
	}
	file, err := os.CreateTemp(Guests, "staged-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(file.Name())
	sum := sha256.New()
	_, err = io.Copy(io.MultiWriter(file, sum), os.Stdin)
	if err = errors.Join(err, file.Chmod(0o755), file.Sync(), file.Close()); err != nil {
		return err
	}
	if fmt.Sprintf("%x", sum.Sum(nil)) != args[1] {
		return errors.New("the guest did not arrive whole")
	}
	return os.Rename(file.Name(), path.Join(Guests, args[0]))
}

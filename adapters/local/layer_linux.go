package local

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/tiffin-sandbox/tiffin/internal/guest/jail"
)

// layerVersion changes whenever a generated layer would come out differently.
const layerVersion = 3

// bootID changes each time that the machine starts.
var bootID = sync.OnceValue(func() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return string(id)
})

// layer returns the folder of a generated layer. It calls write only if none has
// been made from the host's sources as they are now, since the machine started. One from
// before that may have been cut short by a power cut, and is quicker to make than to sync.
func (d *localDriver) layer(kind string, sources []string, write func(*layerWriter)) (string, error) {
	hash := sha256.New()
	fmt.Fprintln(hash, layerVersion, d.ids.UID, d.ids.GID, bootID())
	for _, source := range sources {
		if info, err := os.Lstat(source); err == nil {
			fmt.Fprintln(hash, source, info.Size(), info.ModTime().UnixNano())
		}
	}
	dir := filepath.Join(d.layers, fmt.Sprintf("%s-%x", kind, hash.Sum(nil)[:8]))
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}

	d.removeOldLayers(kind)
	temp, err := os.MkdirTemp(d.layers, kind+"-tmp-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(temp)
	w := &layerWriter{root: temp, ids: d.ids}
	w.own(temp, os.Chmod(temp, 0o755))
	write(w)
	if w.err == nil {
		w.err = os.Rename(temp, dir)
	}
	// Another process may have made the layer first.
	if _, err := os.Stat(dir); err != nil {
		return "", fmt.Errorf("prepare the image: %w", errors.Join(w.err, err))
	}
	return dir, nil
}

// removeOldLayers removes the layers of a kind, if no sandbox can have them mounted.
func (d *localDriver) removeOldLayers(kind string) {
	sandboxes, err := os.ReadDir(d.sandboxes)
	// One that is starting has a folder, and does not yet run.
	isBusy := func(sandbox fs.DirEntry) bool {
		info, err := sandbox.Info()
		return err != nil || time.Since(info.ModTime()) < time.Minute || jail.Running(d.dir(sandbox.Name()))
	}
	if err != nil || slices.ContainsFunc(sandboxes, isBusy) {
		return
	}
	names, _ := fs.Glob(os.DirFS(d.layers), kind+"-*")
	for _, name := range names {
		dir := filepath.Join(d.layers, name)
		info, err := os.Stat(dir)
		if err == nil && time.Since(info.ModTime()) > time.Hour {
			os.RemoveAll(dir)
		}
	}
}

// A layerWriter makes files that the sandbox's root owns. It keeps its first error.
type layerWriter struct {
	root string
	ids  jail.IDs
	err  error
}

func (w *layerWriter) dir(name string, mode fs.FileMode) {
	path := filepath.Join(w.root, name)
	if parent := filepath.Dir(name); parent != "." {
		w.dir(parent, 0o755)
	}
	if err := os.Mkdir(path, mode); !errors.Is(err, fs.ErrExist) {
		w.own(path, errors.Join(err, os.Chmod(path, mode)))
	}
}

func (w *layerWriter) file(name, content string) { w.fileMode(name, []byte(content), 0o644) }

func (w *layerWriter) fileMode(name string, content []byte, mode fs.FileMode) {
	path := filepath.Join(w.root, name)
	w.own(path, errors.Join(os.WriteFile(path, content, mode), os.Chmod(path, mode)))
}

func (w *layerWriter) link(name, target string) {
	path := filepath.Join(w.root, name)
	w.own(path, os.Symlink(target, path))
}

// copyPublic copies, of the host's file or tree, what any of its users may read.
func (w *layerWriter) copyPublic(source string) {
	_ = filepath.WalkDir(source, func(path string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		if err == nil && path == source {
			w.dir(filepath.Dir(path)[1:], 0o755)
		}
		switch name := path[1:]; {
		case err != nil:
			// This machine does without the file.
		case info.IsDir() && info.Mode()&0o005 != 0o005:
			return fs.SkipDir
		case info.IsDir():
			w.dir(name, 0o755)
		case info.Mode()&fs.ModeSymlink != 0:
			if target, err := os.Readlink(path); err == nil {
				w.link(name, target)
			}
		case info.Mode().IsRegular() && info.Mode()&0o004 != 0:
			if content, err := os.ReadFile(path); err == nil {
				w.fileMode(name, content, info.Mode()&0o755|0o600)
			}
		}
		return nil
	})
}

// own gives a new file to the sandbox's root, unless making it failed.
func (w *layerWriter) own(path string, err error) {
	if err == nil && w.ids.UID != os.Geteuid() {
		err = os.Lchown(path, w.ids.UID, w.ids.GID)
	}
	if w.err == nil {
		w.err = err
	}
}

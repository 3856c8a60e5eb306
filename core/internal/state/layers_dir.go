package state

import (
	"cmp"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/folder"
)

const (
	// manifestVersion 2 has a list of changes, where version 1 has one layer.
	manifestVersion = 2
	manifestFile    = "snapshot.json"
	layerExt        = ".tar"
)

// dirLayers keeps each Location as a directory, which is made on first use.
//
// A snapshot's directory holds its manifest and each layer as DIGEST.tar, and appears
// and disappears by one rename. Directories share a layer through hard links, so
// removing one never harms another, and nothing needs collecting.
type dirLayers struct {
	root string
}

// NewDirLayers returns the layers in the state directory at home.
func NewDirLayers(home string) Layers { return newDirLayers(home) }

func newDirLayers(home string) dirLayers { return dirLayers{root: filepath.Join(home, locationsDir)} }

func (d dirLayers) Find(in Location, ref string) (*Manifest, error) {
	return findSnapshot(d, in, ref, d.readManifest)
}

// findSnapshot is Layers.Find, given a way to read the manifest of a snapshot's location.
func findSnapshot(layers Layers, in Location, ref string, read func(Location) (*Manifest, error)) (*Manifest, error) {
	if strings.ContainsAny(ref, `/\:@`) || !filepath.IsLocal(ref) || ref == "." {
		return nil, fault.NotFound
	}
	m, err := read(in.Join(ref))
	if !errors.Is(err, fault.NotFound) || !IsSnapshotID(ref) {
		return m, err
	}
	// A snapshot that has a name is stored under that, and not under its id.
	all, err := layers.List(in)
	for _, m := range all {
		if m.ID == ref {
			return m, nil
		}
	}
	if errors.Is(err, fault.Unavailable) {
		return nil, err
	}
	return nil, fault.NotFound // Damage to another snapshot is no concern here.
}

func (d dirLayers) List(in Location) ([]*Manifest, error) {
	entries, err := readDirIfExists(d.path(in))
	errs := []error{err}
	var all []*Manifest
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		m, err := d.readManifest(in.Join(entry.Name()))
		if err == nil {
			all = append(all, m)
		} else if !errors.Is(err, fault.NotFound) {
			errs = append(errs, err)
		}
	}
	slices.SortFunc(all, oldestFirst)
	return all, errors.Join(errs...)
}

func oldestFirst(a, b *Manifest) int {
	return cmp.Or(a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.ID, b.ID))
}

func (d dirLayers) readManifest(snapshot Location) (*Manifest, error) {
	data, err := os.ReadFile(filepath.Join(d.path(snapshot), manifestFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fault.NotFound
	}
	if err != nil {
		return nil, err
	}
	return parseManifest(snapshot, data)
}

// parseManifest parses and checks the stored manifest of the snapshot at a location.
func parseManifest(snapshot Location, data []byte) (*Manifest, error) {
	name := path.Base(string(snapshot))
	if err := checkVersion("snapshot "+name, data, manifestVersion); err != nil {
		return nil, err
	}
	m, err := decodeManifest(data)
	if err != nil || m.Version < 1 || !IsSnapshotID(m.ID) || len(m.Changes) == 0 {
		return nil, &fault.Error{
			Class:  fault.Invalid,
			Reason: fmt.Sprintf("snapshot %s is damaged", name),
			Hint:   fmt.Sprintf("run `tiffin snapshot rm %s`", name),
		}
	}
	m.Location = snapshot
	return m, nil
}

func encodeManifest(m *Manifest) ([]byte, error) {
	m.Version = manifestVersion
	return json.Marshal(m)
}

func decodeManifest(data []byte) (*Manifest, error) {
	var stored struct {
		Manifest
		Changes json.RawMessage `json:"changes"`
	}
	if err := json.Unmarshal(data, &stored); err != nil {
		return nil, err
	}
	m := &stored.Manifest
	if m.Version == 1 {
		m.Changes = make([]control.Layer, 1)
		return m, json.Unmarshal(stored.Changes, &m.Changes[0])
	}
	return m, json.Unmarshal(stored.Changes, &m.Changes)
}

func (d dirLayers) Files(at Location, layers ...control.Layer) []driver.Layer {
	var files []driver.Layer
	for _, layer := range layers {
		path := d.layerPath(at, layer)
		files = append(files, driver.Layer{Digest: layer.Digest, Size: layer.Size, Path: path})
	}
	return files
}

func (d dirLayers) Open(at Location, layer control.Layer) (LayerReader, error) {
	file, err := os.Open(d.layerPath(at, layer))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errMissingLayer(layer)
	}
	if err != nil {
		return nil, err
	}
	return file, nil
}

func (d dirLayers) Share(layers []control.Layer, from, to Location) error {
	if len(layers) == 0 {
		return nil
	}
	if err := os.MkdirAll(d.path(to), 0o700); err != nil {
		return err
	}
	for _, layer := range layers {
		err := os.Link(d.layerPath(from, layer), d.layerPath(to, layer))
		if errors.Is(err, fs.ErrNotExist) {
			return errMissingLayer(layer)
		}
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return fmt.Errorf("snapshots need a state folder with hard links (set TIFFIN_HOME): %w", err)
		}
	}
	return nil
}

func (d dirLayers) Save(m *Manifest) error {
	if err := os.MkdirAll(d.path(Saved), 0o700); err != nil {
		return err
	}
	return os.Rename(d.path(m.Location), d.path(Saved.Join(m.ID)))
}

// Remove moves the snapshot into a draft, which a sweep removes if this process dies.
func (d dirLayers) Remove(snapshot Location) error {
	trash, err := d.NewDraft()
	if err != nil {
		return err
	}
	defer trash.Close()
	err = os.Rename(d.path(snapshot), d.path(trash.Location().Join("removed")))
	if errors.Is(err, fs.ErrNotExist) {
		return fault.NotFound
	}
	return err
}

func (d dirLayers) Clear(in Location) error { return os.RemoveAll(d.path(in)) }

func (d dirLayers) Sync(at Location, layers []control.Layer) error {
	if len(layers) == 0 {
		return nil
	}
	var names []string
	for _, layer := range layers {
		names = append(names, filepath.Base(d.layerPath(at, layer)))
	}
	return folder.OnDisk(d.path(at)).Sync(append(names, ".")...)
}

func (d dirLayers) Sandboxes() []string {
	entries, _ := os.ReadDir(d.path(sandboxesLocation))
	var ids []string
	for _, entry := range entries {
		ids = append(ids, entry.Name())
	}
	return ids
}

func (d dirLayers) path(l Location) string {
	return filepath.Join(d.root, filepath.FromSlash(string(l)))
}

// layerPath is safe for any digest, which matters because records may come from a cluster.
func (d dirLayers) layerPath(at Location, layer control.Layer) string {
	sum, _ := hex.DecodeString(strings.TrimPrefix(layer.Digest, "sha256:"))
	return filepath.Join(d.path(at), hex.EncodeToString(sum)+layerExt)
}

func errMissingLayer(layer control.Layer) error {
	return fault.NotFound.Errorf(
		"the layer %.19s is not in this state folder: it was removed, or is on the machine that made the sandbox",
		layer.Digest)
}

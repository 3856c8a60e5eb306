package images

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"os"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/tiffin-sandbox/tiffin/internal/atomicfile"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// formatVersion is the format of a record and of the files that it names. Adding
// a field does not change it.
const formatVersion = 1

// What the store's folder holds.
const (
	namesDir  = "names"
	layersDir = "layers"
	tempDir   = "tmp"
	lockFile  = "lock"
)

var errDamaged = fault.Invalid.Errorf("the stored image is damaged: pull or load it again")

// A record is the stored form of an Image.
type record struct {
	Version  int       `json:"version"`
	Name     string    `json:"name"`
	StoredAt time.Time `json:"stored_at"`
	// Stamp identifies the state of the archive that an "archive:" name was read from.
	Stamp string `json:"stamp,omitempty"`
	// Config is kept byte for byte, since its digest is the image's id.
	Config []byte  `json:"config"`
	Sizes  []int64 `json:"layer_sizes"`
}

// A config is the part of an image's configuration that matters here. Leaving the
// rest unread spares each create the image's history.
type config struct {
	OS     string    `json:"os"`
	Arch   string    `json:"architecture"`
	RootFS v1.RootFS `json:"rootfs"`
	Config v1.Config `json:"config"`
}

func (s Store) write(r record, arch string) (*Image, error) {
	r.Version, r.StoredAt = formatVersion, time.Now()
	data, err := json.Marshal(r)
	if err == nil {
		err = atomicfile.WriteDurably(s.recordPath(r.Name, arch), data, 0o600)
	}
	if err != nil {
		return nil, err
	}
	return s.decode(data)
}

// read returns the image recorded at path, if all its layers are there.
func (s Store) read(path string) (*Image, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	img, err := s.decode(data)
	if err != nil {
		return nil, err
	}
	for _, layer := range img.Layers {
		info, err := os.Stat(layer.Path)
		if err != nil || info.Size() != layer.Size {
			return nil, errDamaged
		}
	}
	return img, nil
}

func (s Store) decode(data []byte) (*Image, error) {
	var r record
	var c config
	// Unmarshal reads the version even if the rest of the record has another shape.
	err := json.Unmarshal(data, &r)
	if r.Version > formatVersion {
		return nil, fault.Unsupported.Errorf("the image store has format %d and this Tiffin reads up to %d: "+
			"upgrade Tiffin",
			r.Version, formatVersion)
	}
	if err != nil || json.Unmarshal(r.Config, &c) != nil || len(r.Sizes) != len(c.RootFS.DiffIDs) {
		return nil, errDamaged
	}
	img := &Image{
		Name: r.Name, ID: digestOf(r.Config).String(), Arch: c.Arch, StoredAt: r.StoredAt, Config: c.Config,
		Layers: make([]Layer, len(r.Sizes)), rawConfig: r.Config, rawRecord: data, stamp: r.Stamp,
	}
	for i, id := range c.RootFS.DiffIDs {
		img.Layers[i] = Layer{DiffID: id.String(), Size: r.Sizes[i], Path: s.layerPath(id)}
	}
	return img, nil
}

func (s Store) recordPath(name, arch string) string { return s.path(namesDir, key(name, arch)+".json") }

// layerPath is safe for any digest that v1.Hash has parsed.
func (s Store) layerPath(diffID v1.Hash) string { return s.path(layersDir, diffID.Hex) }

// key is a file name for an image's name, which may be long and hold anything.
func key(name, arch string) string { return digestOf([]byte(arch + " " + name)).Hex[:32] }

func digestOf(data []byte) v1.Hash {
	sum := sha256.Sum256(data)
	return v1.Hash{Algorithm: "sha256", Hex: hex.EncodeToString(sum[:])}
}

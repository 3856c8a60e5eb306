package state

import (
	"context"
	"io"
	"path"
	"slices"
	"time"

	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/control"
)

// Layers stores layers of file system changes, and the manifests that make snapshots
// of them. A layer is stored once, however many locations hold it, and goes with the
// last of them.
type Layers interface {
	// Find returns the snapshot in a location that has an id or a name, or an error
	// of class NotFound.
	Find(in Location, ref string) (*Manifest, error)
	// List returns the snapshots in a location, oldest first, and why any others
	// could not be read.
	List(in Location) ([]*Manifest, error)
	// Open opens a layer that a location holds. Nothing checks what is read from it.
	Open(at Location, layer control.Layer) (LayerReader, error)
	// Files returns layers that a location holds, in the form that checks what is read.
	Files(at Location, layers ...control.Layer) []driver.Layer
	// Digests returns those of all the layers that any location holds.
	Digests() (map[string]bool, error)

	// NewDraft returns an empty draft, which the caller must close.
	NewDraft() (Draft, error)
	// Share makes a location hold layers that another does.
	Share(layers []control.Layer, from, to Location) error
	// Keep makes a location let go of the layers that it holds itself, but for these.
	Keep(at Location, layers []control.Layer) error
	// Save moves a snapshot that has no name to Saved.
	Save(m *Manifest) error
	// Remove removes a snapshot in one step. If there is none, the error is of class
	// NotFound.
	Remove(snapshot Location) error
	// Clear removes all that is in a location. One that is empty is no error.
	Clear(in Location) error

	// Sync writes the layers that a location holds to the disk.
	Sync(at Location, layers []control.Layer) error

	// Lock waits until no other caller, in any process, holds the lock of a name.
	Lock(ctx context.Context, name string) (unlock func(), err error)
	// MarkUsed notes that a location was used just now, for TrimSaved and TrimCheckouts.
	MarkUsed(at Location)
	// TrimSaved removes the saved snapshots whose names match a glob, apart from the
	// keep that were last made or used.
	TrimSaved(glob string, keep int) error
	// TrimCheckouts removes the cached checkouts whose names have a prefix, and that have not
	// been used for so long.
	TrimCheckouts(prefix string, maxAge time.Duration) error
	// Sizes returns the bytes that each saved snapshot and each sandbox's location takes.
	// A layer that several hold counts for one of them, and for a snapshot first.
	Sizes() (map[Location]int64, error)
	// Sandboxes returns the ids of the sandboxes whose locations hold anything.
	Sandboxes() []string
	// RemoveAbandonedDrafts removes the drafts of processes that have died.
	RemoveAbandonedDrafts() error
}

// A Draft is a location for work in progress. It is removed when it is closed, or
// after its process has died, unless it has been published.
type Draft interface {
	Location() Location
	// Receive stores a guest's layer of at most limit bytes. It refuses what Tiffin's
	// guest never sends, since other programs may unpack the layer.
	Receive(r io.Reader, limit int64) (control.Layer, error)
	// VerifiedPath returns the file of a layer that the draft holds, unless it is damaged.
	VerifiedPath(layer control.Layer) (string, error)
	// Publish makes the draft, which holds m's layers, a snapshot in a location, and
	// updates m.Location. A name that is taken is of class Exists. Once it returns,
	// the snapshot survives a power cut.
	Publish(m *Manifest, in Location) error
	// Replace is Publish in place of the snapshot that has m's name, if there is one.
	Replace(m *Manifest, in Location) error
	// Cache is Publish for what is of no use after a power cut, and so need not wait for
	// the disk. The snapshot takes the place of all others in the location.
	Cache(m *Manifest, in Location) error
	Close() error
}

// A LayerReader reads a layer's tar archive.
type LayerReader interface {
	io.ReadSeekCloser
	io.ReaderAt
}

// A Location is a slash-separated key under which layers and snapshots are stored.
//
//	saved/NAME            a snapshot, under its name or else its id
//	held/SANDBOX          the layers of a sandbox's baseline, and those beneath its machine
//	held/SANDBOX/ID       one of its checkpoints
//	held/SANDBOX/target   the snapshot that it is being rolled back to
//	held/SANDBOX/stopped  the snapshot of its files, if it stopped and lost its machine
//	held/SANDBOX/last     its latest capture, which the next one builds on
//	checkouts/HASH        the latest copy of one of the user's folders
//	drafts/X              work in progress
type Location string

const (
	// Saved has the snapshots that outlive their sandboxes.
	Saved Location = "saved"

	// Checkouts has the cached layers of the user's folders.
	Checkouts Location = "checkouts"

	sandboxesLocation Location = "held"
	draftsLocation    Location = "drafts"
)

// SandboxLocation has the baseline and the checkpoints of a sandbox, and goes with it.
func SandboxLocation(id string) Location { return sandboxesLocation.Join(id) }

// RollbackLocation has the snapshot of a sandbox's rollback, while that is under way.
func RollbackLocation(id string) Location { return SandboxLocation(id).Join("target") }

// StoppedLocation has the snapshot that a record's Saved names.
func StoppedLocation(id string) Location { return SandboxLocation(id).Join("stopped") }

// CaptureLocation has the latest capture of a sandbox's present guest.
func CaptureLocation(id string) Location { return SandboxLocation(id).Join("last") }

// Join returns the location of a name in l. The caller has validated the name.
func (l Location) Join(name string) Location { return Location(path.Join(string(l), name)) }

// A Manifest describes a snapshot: an image, its sandbox's baseline, and the changes to that.
type Manifest struct {
	Version int    `json:"version"`
	ID      string `json:"id"`
	Name    string `json:"name,omitempty"`
	Sandbox string `json:"sandbox"`
	Backend string `json:"backend"`
	// Tenant is that of the sandbox.
	Tenant    string    `json:"tenant,omitempty"`
	CreatedAt time.Time `json:"created_at"`

	Image       driver.ImageRef `json:"image"`
	ImageLayers []string        `json:"image_layers,omitempty"`
	Toolchains  bool            `json:"toolchains,omitempty"`
	Workdir     string          `json:"workdir,omitempty"`
	User        string          `json:"user,omitempty"`
	// Config, if not nil, takes the place of the image's settings.
	Config *driver.ImageConfig `json:"config,omitempty"`

	Baseline Baseline `json:"origin"`
	// Changes has at least one layer, oldest first.
	Changes []control.Layer `json:"changes"`

	// Location holds the snapshot's layers.
	Location Location `json:"-"`
}

// Layers returns all the snapshot's layers, oldest first.
func (m *Manifest) Layers() []control.Layer {
	return slices.Concat(m.Baseline.Layers, m.Changes)
}

// HeldLayers returns the layers that the snapshot's location must hold.
func (m *Manifest) HeldLayers() []control.Layer {
	return slices.Concat(m.Baseline.HeldLayers(), m.Changes)
}

// A Baseline is what a sandbox's changes are counted from, beyond its image.
type Baseline struct {
	Layers []control.Layer `json:"layers,omitempty"`
	// Repo is set if one of Layers is a checkout. AboveRepo counts those after that one,
	// which came with a snapshot.
	Repo      *Repo `json:"repo,omitempty"`
	AboveRepo int   `json:"above_repo,omitempty"`
}

// RepoIndex returns the place of the checkout in Layers, or -1 if there is none.
func (b Baseline) RepoIndex() int {
	if b.Repo == nil || b.AboveRepo < 0 {
		return -1
	}
	return max(len(b.Layers)-1-b.AboveRepo, -1)
}

// HeldLayers returns Layers, and the checkout's applied files if it has any.
func (b Baseline) HeldLayers() []control.Layer {
	if b.Repo == nil || b.Repo.Applied.Digest == "" {
		return b.Layers
	}
	return append(slices.Clone(b.Layers), b.Repo.Applied)
}

// A Repo is a checkout that was copied into a sandbox.
type Repo struct {
	// Dir is where it is in the sandbox, and Prefix where in the user's repository.
	Dir    string `json:"dir"`
	Prefix string `json:"prefix,omitempty"`
	// Source is the folder on the host that was copied.
	Source string `json:"source,omitempty"`
	// Commit is the last commit of the copy that the checkout has. It is empty for a copy
	// that is no repository, as those of the first release are.
	Commit string `json:"commit,omitempty"`
	// Applied holds the last version of each file that has been brought home. It is no
	// part of the file system; package repo has its format.
	Applied control.Layer `json:"applied,omitzero"`
	// SHA256 says that the repository names its objects by that hash, and not SHA-1.
	SHA256 bool `json:"sha256,omitempty"`
	// Ignores are the ignore files that were not copied, by the directory that they
	// govern, from the top of the repository.
	Ignores map[string]string `json:"ignores,omitempty"`
}

package state

import (
	"encoding/json"
	"errors"
	"io/fs"
	"time"

	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/folder"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// This file stores what must stay on this machine even if a runtime keeps the record.
// The caller of a method that writes holds the sandbox's lock.

// A Rollback is what another process needs, besides the record, to finish a rollback.
type Rollback struct {
	// Snapshot is the id of the snapshot to go back to.
	Snapshot string `json:"snapshot"`
	// Env is otherwise known only to the guest that is about to be destroyed.
	Env []wire.Text `json:"env,omitempty"`
	// Previous is the record's RolledBackAt before this rollback.
	Previous time.Time `json:"previous,omitzero"`
}

type rollbackFile struct {
	Version int `json:"version"`
	Rollback
}

type sourcesFile struct {
	Version int              `json:"version"`
	Secrets []control.Secret `json:"secrets,omitempty"`
}

type grantFile struct {
	Version int             `json:"version"`
	Network control.Network `json:"network"`
}

// Settings are what it takes, besides the record, to start a sandbox again.
type Settings struct {
	// Env has the image's variables and then the sandbox's own, as NAME=value.
	Env        []wire.Text `json:"env,omitempty"`
	Entrypoint []wire.Text `json:"entrypoint,omitempty"`
	// Image has the settings of what the sandbox started from. IsSnapshotConfig says that
	// they are a snapshot's, which the sandbox's own snapshots must pass on.
	Image            driver.ImageConfig `json:"image,omitzero"`
	IsSnapshotConfig bool               `json:"is_snapshot_config,omitempty"`
}

type settingsFile struct {
	Version int `json:"version"`
	Settings
	// Spare is the record as it was when the sandbox last got a new machine.
	Spare json.RawMessage `json:"spare,omitempty"`
}

// SetSettings stores a sandbox's settings, with a spare copy of its record.
func (d *Dir) SetSettings(r *Record, settings Settings) error {
	spare, err := EncodeRecord(r)
	if err != nil {
		return err
	}
	file := settingsFile{Version: sideFileVersion, Settings: settings, Spare: spare}
	return d.writeJSON(d.path(r.ID, settingsExt), file)
}

// Settings returns what SetSettings stored, or an error of class NotFound.
func (d *Dir) Settings(id string) (Settings, error) {
	var file settingsFile
	err := d.readVersioned(d.path(id, settingsExt), "the file of its variables", &file)
	return file.Settings, err
}

// SpareRecord returns the copy that SetSettings stored. It misses all later changes.
func (d *Dir) SpareRecord(id string) (*Record, error) {
	var file settingsFile
	if err := d.readVersioned(d.path(id, settingsExt), "the spare copy of its record", &file); err != nil {
		return nil, err
	}
	return DecodeRecord(file.Spare)
}

// HasRollback reports whether a rollback is under way or was interrupted, or might be.
func (d *Dir) HasRollback(id string) bool { return d.files.Exists(d.path(id, rollbackExt)) }

// Rollback returns what [Records.BeginRollback] stored, or an error of class NotFound.
func (d *Dir) Rollback(id string) (Rollback, error) {
	var file rollbackFile
	err := d.readVersioned(d.path(id, rollbackExt), "the note of its rollback", &file)
	return file.Rollback, err
}

func (d *Dir) writeRollback(id string, rollback Rollback) error {
	return d.writeJSON(d.path(id, rollbackExt), rollbackFile{Version: sideFileVersion, Rollback: rollback})
}

// EndRollback stores that a rollback is over.
func (d *Dir) EndRollback(id string) error { return d.files.Remove(d.path(id, rollbackExt)) }

// SetSecretSources stores where this machine finds a sandbox's secrets. Even with no
// secrets, it marks the sandbox as one whose network this machine may serve.
func (d *Dir) SetSecretSources(id string, secrets []control.Secret) error {
	return d.writeJSON(d.path(id, sourcesExt), sourcesFile{Version: sideFileVersion, Secrets: secrets})
}

// SecretSources returns what SetSecretSources stored, or an error of class NotFound.
func (d *Dir) SecretSources(id string) ([]control.Secret, error) {
	var file sourcesFile
	err := d.readVersioned(d.path(id, sourcesExt), "the list of its secrets", &file)
	return file.Secrets, err
}

func (d *Dir) writeGrant(id string, rules control.Network) error {
	return d.writeJSON(d.path(id, grantExt), grantFile{Version: sideFileVersion, Network: rules})
}

// readGrant returns what writeGrant stored, or no rules.
func (d *Dir) readGrant(id string) (control.Network, error) {
	var file grantFile
	err := d.readVersioned(d.path(id, grantExt), "this machine's copy of its network policy", &file)
	if errors.Is(err, fault.NotFound) {
		return control.Network{}, nil
	}
	return file.Network, err
}

func (d *Dir) writeJSON(name string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return d.files.Write(name, data, folder.Atomic)
}

// readVersioned parses a JSON file of format sideFileVersion into value. Its errors
// call the file what.
func (d *Dir) readVersioned(name, what string, value any) error {
	data, err := d.files.Read(name)
	if errors.Is(err, fs.ErrNotExist) {
		return fault.NotFound
	}
	if err != nil {
		return err
	}
	var format struct{ Version int }
	err = errors.Join(json.Unmarshal(data, &format), json.Unmarshal(data, value))
	if err != nil || format.Version != sideFileVersion {
		return fault.Invalid.Errorf("%s is damaged, or from a later Tiffin", what)
	}
	return nil
}

package state

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

const (
	// recordVersion is the format of a record. Version 2 has the fields of version 1 and
	// more. It is a version of its own because the first release destroys every sandbox
	// that does not run, and leaves alone only a format that it does not know.
	recordVersion = 2
	// sideFileVersion is the format of the files beside a record.
	sideFileVersion = 1
)

// ErrDamaged is a record that cannot be parsed.
var ErrDamaged = fault.Invalid.Errorf("its record is damaged")

// storedRecord is the stored form of a record, which spells the phase as flags.
type storedRecord struct {
	Version int `json:"version"`
	Record
	Paused    bool `json:"paused,omitempty"`    // Paused
	Stopped   bool `json:"stopped,omitempty"`   // Stopped
	Replacing bool `json:"replacing,omitempty"` // Creating, for a rollback
	Condemned bool `json:"condemned,omitempty"` // Ended, by expiry
	// FirstGuest is Record.HasFirstGuest, which version 1 implies.
	FirstGuest bool `json:"first_guest,omitempty"`
}

// EncodeRecord returns the stored form of a record.
func EncodeRecord(r *Record) ([]byte, error) {
	stored := storedRecord{
		Version:    recordVersion,
		Record:     *r,
		Paused:     r.Phase == Paused,
		Stopped:    r.Phase == Stopped,
		Replacing:  r.Phase == Creating,
		Condemned:  r.Phase == Ended,
		FirstGuest: r.HasFirstGuest && r.Phase == Stopped,
	}
	if r.HasFirstGuest && r.Phase != Stopped {
		// The first release's gateway process may be serving it, and reads the record at
		// each connection.
		stored.Version = 1
	}
	return json.Marshal(stored)
}

// DecodeRecord parses the stored form of a record. One that is damaged is of class
// Invalid, and one from a later release of class Unsupported.
func DecodeRecord(data []byte) (*Record, error) {
	if err := checkVersion("its record", data, recordVersion); err != nil {
		return nil, err
	}
	var stored storedRecord
	err := json.Unmarshal(data, &stored)
	if err != nil || stored.Version < 1 || stored.Backend == "" {
		return nil, ErrDamaged
	}
	r := &stored.Record
	r.HasFirstGuest = stored.FirstGuest || stored.Version == 1
	if stored.Version == 1 {
		upgradeLifetime(r)
	}
	switch {
	case stored.Condemned:
		r.Phase, r.Reason = Ended, r.expiryReason()
	case stored.Replacing:
		r.Phase, r.Reason = Creating, Reason{Code: ReasonRollback}
	case stored.Stopped:
		r.Phase = Stopped
	case stored.Paused:
		r.Phase = Paused
	default:
		r.Phase = Running
	}
	return r, nil
}

// upgradeLifetime turns the deadlines that ended a sandbox in version 1, though its user
// had given none, into those that stop it.
func upgradeLifetime(r *Record) {
	if r.AutoRenew {
		r.ExpiresAt = time.Time{}
	}
	if !r.NotAfter.IsZero() {
		r.MaxRun = r.NotAfter.Sub(r.CreatedAt)
	}
}

// checkVersion refuses a JSON object whose format is later than the latest that this
// release reads. It parses the version alone, since the rest may have another shape.
func checkVersion(what string, data []byte, latest int) error {
	var format struct{ Version int }
	if json.Unmarshal(data, &format) != nil || format.Version <= latest {
		return nil
	}
	return errLaterFormat(what, format.Version, latest)
}

func errLaterFormat(what string, version, latest int) error {
	return &fault.Error{
		Class:  fault.Unsupported,
		Reason: fmt.Sprintf("%s has format %d and this Tiffin reads up to %d", what, version, latest),
		Hint:   "upgrade Tiffin",
	}
}

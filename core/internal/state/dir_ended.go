package state

import (
	"encoding/json"
	"errors"
	"io/fs"
	"path"
	"strings"
	"time"

	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/folder"
)

// endFile is the stored reason for a sandbox's end.
type endFile struct {
	Version int `json:"version"`
	Reason
	// Labels say whose trail it is, once the record has gone.
	Labels map[string]string `json:"labels,omitempty"`
}

// End moves a sandbox to the phase Ended. The first reason stands.
//
// It needs no lock, because a kill must not wait for a holder that is itself waiting
// on the guest. A holder that writes the record afterwards does not undo it.
func (d *Dir) End(id string, reason Reason) error {
	ended := endFile{Version: sideFileVersion, Reason: reason}
	stored, _ := d.files.Read(d.path(id, recordExt))
	var record struct{ Labels map[string]string }
	if json.Unmarshal(stored, &record) == nil {
		ended.Labels = record.Labels
	}
	data, err := json.Marshal(ended)
	if err != nil {
		return err
	}
	err = d.files.Write(d.endPath(id), data, folder.Exclusive)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

// UndoEnd takes back End, for a sandbox whose machine could not be destroyed.
func (d *Dir) UndoEnd(id string) error { return d.files.Remove(d.endPath(id)) }

// EndReason reports whether a sandbox has ended, and why. It works after the record
// has been deleted, until [Dir.TrimEnded] forgets the sandbox.
func (d *Dir) EndReason(id string) (Reason, bool) {
	var file endFile
	err := d.readVersioned(d.endPath(id), "the reason for its end", &file)
	if errors.Is(err, fault.Invalid) {
		// It is being written, or the disk had no room for its contents.
		return Reason{Code: ReasonRemoved, Message: "it was removed"}, true
	}
	return file.Reason, err == nil
}

// EndedLabels returns the labels that a sandbox had when it ended, if they are known.
func (d *Dir) EndedLabels(id string) map[string]string {
	var file endFile
	_ = d.readVersioned(d.endPath(id), "the reason for its end", &file)
	return file.Labels
}

// Ends describes every sandbox whose end is known.
func (d *Dir) Ends() ([]control.End, error) {
	files, err := d.files.Prefetch(endedDir)
	if err != nil {
		return nil, err
	}
	prefetched := &Dir{files: files}
	entries, err := files.List(endedDir)
	var ends []control.End
	for _, entry := range entries {
		id := strings.TrimSuffix(entry.Name, recordExt)
		var file endFile
		at, statErr := entry.ModTime()
		if statErr == nil && prefetched.readVersioned(d.endPath(id), "the reason for its end", &file) == nil {
			ends = append(ends, control.End{
				ID: id, Labels: file.Labels, At: at,
				Reason: file.Message, Killed: file.Code == ReasonKilled,
			})
		}
	}
	return ends, err
}

// TrimEnded forgets why sandboxes ended, as [AuditLog.Trim] does their trails.
func (d *Dir) TrimEnded(inUse func(id string) bool, keep int, maxAge time.Duration) error {
	return trimFiles(d.files, endedDir, recordExt, inUse, keep, maxAge)
}

func (d *Dir) endPath(id string) string { return path.Join(endedDir, id+recordExt) }

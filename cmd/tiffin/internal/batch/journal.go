package batch

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/tiffin-sandbox/tiffin/internal/atomicfile"
	"github.com/tiffin-sandbox/tiffin/internal/filelock"
)

// resultPrefix starts each result, and tells a torn one from a stranger's text.
const resultPrefix = `{"version":`

// A Journal is a results file that a run adds to, and that a later run resumes
// from. It holds at most one line for each trial.
type Journal struct {
	io.Writer
	// Pending are the trials that have no result, in their order.
	Pending []Trial
	// Finished counts the others.
	Finished Summary
	// Outdated counts the results that have moved to the file OldPath, because
	// their task has changed or they were a second result of it.
	Outdated int
	OldPath  string
	// Unchecked counts the results that were kept although they did not say what the host's
	// files held, as those of the first release do not. They now say what the files hold today.
	Unchecked int

	path   string
	file   *os.File
	unlock func()
}

// OpenJournal opens or makes the results file of trials, which the caller must
// close. It removes a torn last line, and the lines of trials that are to run again.
// A file that holds anything but results is an error, and is left as it is.
func OpenJournal(path string, trials []Trial) (*Journal, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return nil, err
	}
	j := &Journal{path: path, OldPath: path + ".old"}
	unlock, err := filelock.TryExclusive(path + ".lock")
	if errors.Is(err, filelock.ErrBusy) {
		return nil, fmt.Errorf("another batch is writing to %s: wait for it, or choose another file", path)
	}
	if err != nil {
		return nil, err
	}
	j.unlock = func() {
		unlock()
		_ = os.Remove(path + ".lock") // one that stays is harmless
	}

	if err = j.resume(trials); err == nil {
		j.file, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	}
	if err != nil {
		j.unlock()
		return nil, err
	}
	j.Writer = j.file
	return j, nil
}

// Close puts the results on the disk, and lets another run have the file.
func (j *Journal) Close() error {
	defer j.unlock()
	return errors.Join(j.file.Sync(), j.file.Close())
}

// resume replaces the file with the results that still hold.
func (j *Journal) resume(trials []Trial) error {
	source, err := os.Open(j.path)
	if errors.Is(err, fs.ErrNotExist) {
		j.Pending = trials
		return nil
	}
	if err != nil {
		return err
	}
	defer source.Close()
	info, err := source.Stat()
	if err != nil {
		return err
	}
	kept, err := os.CreateTemp(filepath.Dir(j.path), atomicfile.TempPattern)
	if err != nil {
		return err
	}
	defer os.RemoveAll(kept.Name())
	defer kept.Close()

	outdated, err := j.sift(source, kept, trials)
	if err == nil && len(outdated) > 0 {
		err = j.setAside(source, outdated, info.Mode())
	}
	if err != nil {
		return err
	}
	if err := errors.Join(kept.Chmod(info.Mode()), kept.Sync(), kept.Close(), source.Close()); err != nil {
		return err
	}
	return os.Rename(kept.Name(), j.path)
}

// OwnFiles returns the files that a journal at path makes.
func OwnFiles(path string) []string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	return []string{path, path + ".old", path + ".lock"}
}

// sift copies the results that hold, and those of other tasks, to kept. It returns
// the numbers of the lines that are outdated.
func (j *Journal) sift(source io.Reader, kept io.Writer, trials []Trial) (outdated map[int]bool, err error) {
	tasks, isWanted := make(map[string]*Task), make(map[Trial]bool, len(trials))
	for _, trial := range trials {
		tasks[trial.task.id], isWanted[trial] = trial.task, true
	}
	finished, outdated, w := make(map[Trial]bool), make(map[int]bool), bufio.NewWriter(kept)
	err = readLines(source, func(l line) error {
		r, err := j.parse(l)
		if r == nil {
			return err
		}
		task := tasks[r.ID]
		trial := Trial{task, max(r.Trial, 1)}
		isUnchecked := task != nil && r.Trial == 0 && r.Inputs == "" && task.inputs != ""
		switch {
		case task == nil:
		case r.Status == Unscored:
			return nil
		case r.Digest != task.digest || r.Inputs != task.inputs && !isUnchecked || finished[trial]:
			outdated[l.number] = true
			return nil
		default:
			finished[trial] = true
			if isWanted[trial] {
				j.Finished.Add(r)
			}
			if isUnchecked {
				j.Unchecked++
				l.text = fmt.Appendf(bytes.TrimSuffix(l.text, []byte("}")), `,"inputs":%q}`, task.inputs)
			}
		}
		_, err = w.Write(append(l.text, '\n'))
		return err
	})
	j.Pending = slices.DeleteFunc(slices.Clone(trials), func(trial Trial) bool { return finished[trial] })
	j.Outdated = len(outdated)
	return outdated, errors.Join(err, w.Flush())
}

// parse returns the fields of a result that resuming needs, or nil for a torn line.
func (j *Journal) parse(l line) (*Result, error) {
	var r struct {
		Version, Trial     int
		ID, Digest, Inputs string
		Status             Status
		Reward             *float64
	}
	err := json.Unmarshal(l.text, &r)
	switch {
	case r.Version > version:
		return nil, fmt.Errorf("%s is of format %d, from a later Tiffin: upgrade, or choose another file",
			j.path, r.Version)
	case err != nil && isTorn(l):
		return nil, nil
	case err != nil || r.Version != version || r.Digest == "" || !slices.Contains(statuses, r.Status):
		return nil, fmt.Errorf("line %d of %s is not a result: remove that line, or choose another file",
			l.number, j.path)
	}
	return &Result{
		ID: r.ID, Trial: r.Trial, Status: r.Status, Reward: r.Reward, Digest: r.Digest, Inputs: r.Inputs,
	}, nil
}

// isTorn reports whether l can be what is left of a write that was cut short.
func isTorn(l line) bool {
	n := min(len(l.text), len(resultPrefix))
	return !l.ended && bytes.Equal(l.text[:n], []byte(resultPrefix[:n]))
}

// setAside adds some lines of source to the file of old results.
func (j *Journal) setAside(source io.ReadSeeker, numbers map[int]bool, mode fs.FileMode) error {
	if _, err := source.Seek(0, io.SeekStart); err != nil {
		return err
	}
	old, err := os.OpenFile(j.OldPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, mode)
	if err != nil {
		return err
	}
	err = readLines(source, func(l line) (err error) {
		if numbers[l.number] {
			_, err = old.Write(append(l.text, '\n'))
		}
		return err
	})
	return errors.Join(err, old.Sync(), old.Close())
}

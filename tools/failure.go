package tools

import (
	"errors"
	"strings"

	"github.com/tiffin-sandbox/tiffin/core"
)

// maxErrorText bounds a message, which may quote the model or the sandbox.
const maxErrorText = 1500

// advice maps classes of error to what the model should try next.
type advice map[error]string

// generalAdvice serves where a tool has nothing better to say.
var generalAdvice = advice{
	core.ErrNotFound:   "Check the path with list_files.",
	core.ErrIsDir:      "That is a folder: name a file in it, which list_files shows.",
	core.ErrNotDir:     "Part of that path is a file, not a folder: check it with list_files.",
	core.ErrPermission: "It may be read-only or belong to another user: work on a copy, in /tmp for example.",
	core.ErrLimit:      "Free some room (remove files, end processes), or work in smaller pieces.",
	core.ErrStopped:    "The next call wakes it. Check how far this one got before you repeat it.",
	core.ErrPaused:     "Only the operator can resume it. Files can still be read and written.",
}

// An advisedError carries the next step along with the cause.
type advisedError struct {
	error
	next string
}

func (e advisedError) Unwrap() error { return e.error }

// on adds to err the advice for its class, if there is any and err has none yet.
func (a advice) on(err error) error {
	if _, done := errors.AsType[advisedError](err); done {
		return err
	}
	for class, next := range a {
		if errors.Is(err, class) {
			return advisedError{err, next}
		}
	}
	return err
}

// failure words an error for the model.
func failure(err error) Result {
	text := "Error: " + abridge(printable(err.Error()), maxErrorText)
	if advised, ok := errors.AsType[advisedError](generalAdvice.on(err)); ok {
		text = strings.TrimSuffix(text, ".") + ". " + advised.next
	}
	return Result{Text: text, Failed: true}
}

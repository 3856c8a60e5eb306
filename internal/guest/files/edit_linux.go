package files

import (
	"errors"
	"io"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

const maxEdited = 64 << 20

var errTooLarge = fault.Limit.Errorf("the file is, or would be, over the %d MiB that an edit allows: use a command",
	maxEdited>>20)

// Edit replaces old with replacement in a file, and returns how often.
func (f *FS) Edit(name, old, replacement string, all bool) (int, error) {
	f.edits.Lock()
	defer f.edits.Unlock()
	file, stat, err := f.openFile(unix.AT_FDCWD, f.abs(name), unix.O_RDONLY)
	if err != nil {
		return 0, err
	}
	var text strings.Builder
	if stat.Size <= maxEdited {
		text.Grow(int(stat.Size))
		_, err = io.Copy(&text, io.LimitReader(file, maxEdited+1))
	}
	if err = errors.Join(err, file.Close()); err != nil {
		return 0, stripPath(err)
	}
	if stat.Size > maxEdited || text.Len() > maxEdited {
		return 0, errTooLarge
	}
	edited, count, err := replaceText(text.String(), old, replacement, all)
	if err != nil {
		return 0, err
	}
	return count, f.Write(name, Content{Data: strings.NewReader(edited)})
}

// replaceText is an edit of text. Unless old holds a CR and is there as it stands,
// it is matched as if every CRLF were LF, since that is how lines are shown, and the
// replacement takes the line ending of the place where it goes.
func replaceText(text, old, replacement string, all bool) (string, int, error) {
	if old == "" {
		return "", 0, fault.Invalid.Errorf("the old text is empty: give the text to replace, or write the whole file")
	}
	shown, exact := text, strings.Contains(old, "\r") && strings.Contains(text, old)
	if !exact {
		shown = strings.ReplaceAll(text, "\r\n", "\n")
	}
	first := strings.Index(shown, old)
	switch {
	case first < 0:
		return "", 0, fault.NoMatch.Errorf("the old text was not found: read it again, and copy the text exactly")
	case !all && strings.Contains(shown[first+1:], old):
		return "", 0, fault.Ambiguous.Errorf("the old text is in multiple places (%d): "+
			"add the lines around it, or replace all",
			max(strings.Count(shown, old), 2))
	}

	// skip returns the place in text that is n shown bytes after at.
	skip := func(at, n int) int {
		for ; n > 0; at, n = at+1, n-1 {
			if !exact && strings.HasPrefix(text[at:], "\r\n") {
				at++
			}
		}
		return at
	}
	withCRLF := strings.ReplaceAll(strings.ReplaceAll(replacement, "\r\n", "\n"), "\n", "\r\n")
	var out strings.Builder
	at, count, lineEnd := 0, 0, -1
	for before, rest, found := strings.Cut(shown, old); found; before, rest, found = strings.Cut(rest, old) {
		start := skip(at, len(before))
		if lineEnd < start {
			lineEnd = nearestBreak(text, start)
		}
		out.WriteString(text[at:start])
		if !exact && endsInCRLF(text, lineEnd) {
			out.WriteString(withCRLF)
		} else {
			out.WriteString(replacement)
		}
		at, count = skip(start, len(old)), count+1
		if out.Len() > maxEdited {
			return "", 0, errTooLarge
		}
	}
	out.WriteString(text[at:])
	return out.String(), count, nil
}

// nearestBreak returns the place of the next LF from at, or the length of text.
func nearestBreak(text string, at int) int {
	if i := strings.IndexByte(text[at:], '\n'); i >= 0 {
		return at + i
	}
	return len(text)
}

// endsInCRLF reports whether the line that ends at end does so with CRLF. A last
// line with no ending goes by the first.
func endsInCRLF(text string, end int) bool {
	if end == len(text) {
		end = strings.IndexByte(text[:min(end, sniffSize)], '\n')
	}
	return end > 0 && text[end-1] == '\r'
}

package tools

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/tiffin-sandbox/tiffin/core"
)

const (
	defaultLines = 2000
	// maxLine is how much of a line is shown, unless it is asked for alone.
	maxLine = 2000
	// sniffLength is how far into a file a NUL makes it binary. Git uses the same.
	sniffLength = 8000
	// maxCounted is how much is read past a page only to count the file's lines.
	maxCounted = 4 << 20
	// scanTimeout ends a read or a search of more than anyone would wait for.
	scanTimeout = 2 * time.Minute

	byteOrderMark = "\xEF\xBB\xBF"
)

var errScanTimeout = fmt.Errorf("this took over %s: ask for less, or use run_command", scanTimeout)

type readFileArgs struct {
	Path   string `json:"path" jsonschema_description:"The file: absolute, or from the working directory."`
	Offset int    `json:"offset,omitempty" jsonschema_description:"The first line to show, counting from 1."`
	Limit  int    `json:"limit,omitempty" jsonschema_description:"The most lines to show."`
}

func (s *set) readFileTool() Tool {
	t := Define("read_file",
		"Read a text file in the sandbox, a page at a time. Each line starts with its number and a tab, which are not in the file.",
		s.readFile)
	t.Hints = Hints{ReadOnly: true, Idempotent: true}
	t.Example, t.Shorthand = `{"path": "main.py", "offset": 100, "limit": 50}`, "path"
	return t
}

func (s *set) readFile(ctx context.Context, sb *core.Sandbox, args readFileArgs) (Result, error) {
	if args.Offset < 0 || args.Limit < 0 {
		return Result{}, errors.New("offset and limit cannot be negative: for the end of a file, use run_command with tail")
	}
	ctx, cancel := context.WithTimeoutCause(ctx, scanTimeout, errScanTimeout)
	defer cancel()
	file, err := sb.Files.Open(ctx, unescape(args.Path))
	if err != nil {
		return Result{}, advice{core.ErrInvalid: "If it is a device or a pipe, use run_command."}.on(err)
	}
	defer file.Close()

	lines, err := newLineReader(file, s.MaxOutput)
	if err != nil {
		return Result{}, err
	}
	p := page{first: max(args.Offset, 1), limit: cmp.Or(args.Limit, defaultLines), room: s.MaxOutput}
	if err := p.fill(lines); err != nil {
		return Result{}, err
	}
	return Result{Text: p.String()}, nil
}

// A page is a run of numbered lines.
type page struct {
	report
	first, limit int // lines
	room         int // bytes

	shown   int
	escaped bool // some byte is shown by its code
	cut     int  // the first line that is cut short, or 0
}

func (p *page) fill(lines *lineReader) error {
	for lines.next() {
		if lines.number >= p.first && !p.take(lines) {
			break
		}
	}
	switch {
	case lines.err != nil:
		return lines.err
	case lines.number == 0:
		p.note("the file is empty")
		return nil
	case p.shown == 0:
		return fmt.Errorf("offset %d is past the end: the file has %s", p.first, count(lines.number, "line"))
	}

	if p.escaped {
		p.note("⟦xNN⟧ stands for one byte that is not printable text. edit_file takes it in that form.")
	}
	if p.cut > 0 && p.limit > 1 {
		p.note("To see more of a line that is cut short, read it alone: offset %d, limit 1.", p.cut)
	} else if p.cut > 0 {
		p.note("To see the rest, use run_command: sed -n %dp FILE | cut -b FROM-TO", p.cut)
	}
	if last := p.first + p.shown - 1; lines.number > last {
		p.note("lines %d-%d of %s. Go on with offset %d.", p.first, last, lines.total(), last+1)
	}
	return nil
}

// take adds the current line, and reports whether there was room for it.
func (p *page) take(lines *lineReader) bool {
	width := p.room
	if p.limit > 1 {
		width = min(width, maxLine)
	}
	text, used := escapeUpTo(string(lines.line), width)
	line := fmt.Sprintf("%d\t%s", lines.number, text)
	rest := lines.length - int64(used)
	if rest > 0 {
		line += fmt.Sprintf("[… %s more]", count(rest, "byte"))
	}
	if p.shown == p.limit || p.shown > 0 && p.Len()+len(line) >= p.room {
		return false
	}
	p.add(line)
	p.shown++
	p.escaped = p.escaped || len(text) != used
	if rest > 0 && p.cut == 0 {
		p.cut = lines.number
	}
	return true
}

// A lineReader reads lines of any length in a fixed amount of memory. Like grep,
// it ends a line at a newline and nowhere else.
type lineReader struct {
	r    *bufio.Reader
	keep int

	number int
	line   []byte // the start of the line, up to keep bytes, without LF or CRLF
	length int64  // of the whole line
	read   int64
	err    error
}

// newLineReader skips a byte order mark, and refuses a file that is not text.
func newLineReader(file io.Reader, keep int) (*lineReader, error) {
	r := bufio.NewReaderSize(file, 64<<10)
	start, err := r.Peek(sniffLength)
	switch text := string(start); {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, err
	case strings.HasPrefix(text, "\xFF\xFE"), strings.HasPrefix(text, "\xFE\xFF"):
		return nil, errors.New("this file is UTF-16. Convert it with run_command: iconv -f UTF-16 -t UTF-8 FILE")
	case strings.Contains(text, "\x00"):
		return nil, errors.New("this file is binary. Look at it with run_command: od -c FILE | head")
	case strings.HasPrefix(text, byteOrderMark):
		_, _ = r.Discard(len(byteOrderMark)) // it is in the buffer
	}
	// A little extra, so that what is shown never ends in half a character.
	return &lineReader{r: r, keep: keep + 16}, nil
}

// next moves to the next line. It returns false at the end, or with err set.
func (l *lineReader) next() bool {
	l.line, l.length = l.line[:0], 0
	var last byte // before the newline
	for {
		piece, err := l.r.ReadSlice('\n')
		l.read += int64(len(piece))
		if piece = bytes.TrimSuffix(piece, newline); len(piece) > 0 {
			last = piece[len(piece)-1]
		}
		l.line = append(l.line, piece[:min(len(piece), l.keep-len(l.line))]...)
		l.length += int64(len(piece))
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
			continue
		case err != nil && !errors.Is(err, io.EOF):
			l.err = err
			return false
		case err != nil && l.length == 0:
			return false
		case err == nil && last == '\r':
			l.length--
			l.line = l.line[:min(int64(len(l.line)), l.length)]
		}
		l.number++
		return true
	}
}

// total reads on to say how many lines there are, unless that is a long way.
func (l *lineReader) total() string {
	for stop := l.read + maxCounted; l.read < stop; {
		if !l.next() && l.err == nil {
			return fmt.Sprint(l.number)
		} else if l.err != nil {
			break
		}
	}
	return fmt.Sprintf("at least %d", l.number)
}

package main

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/tiffin-sandbox/tiffin/core"
)

const clearLine = "\r\x1b[K"

// A status shows what the review is doing: on a terminal as one line with a running
// clock, and if verbose as a log.
type status struct {
	w       io.Writer
	verbose bool
	columns int // zero with no terminal
	start   time.Time

	mu     sync.Mutex // guards the rest, and w
	doing  string
	ticker *time.Timer // nil unless the line is shown
}

func startStatus(w io.Writer, verbose bool) *status {
	s := &status{w: w, verbose: verbose, start: time.Now()}
	if file, ok := w.(*os.File); ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		if s.columns, _, _ = term.GetSize(int(file.Fd())); s.columns <= 1 {
			s.columns = 80
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.ticker = time.AfterFunc(time.Second, func() { s.update(func() {}) })
	}
	return s
}

// update wipes the line, calls change, and draws the line again.
func (s *status) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ticker != nil {
		fmt.Fprint(s.w, clearLine)
	}
	change()
	if s.ticker != nil {
		fmt.Fprintf(s.w, "%.*s", s.columns-1, s.line())
		s.ticker.Reset(time.Second)
	}
}

func (s *status) line() string {
	seconds := int(time.Since(s.start).Seconds())
	return fmt.Sprintf("[%d:%02d] %s", seconds/60, seconds%60, s.doing)
}

func (s *status) set(doing string) {
	s.update(func() {
		if s.doing = doing; s.verbose {
			fmt.Fprintln(s.w, s.line())
		}
	})
}

// transfer shows long work of the client's, such as the pull of an image.
func (s *status) transfer(p core.Progress) {
	if p.Total > 0 {
		s.update(func() { s.doing = fmt.Sprintf("%q: %d%%", p.Task, 100*p.Done/p.Total) })
	}
}

// Write writes a log's lines above the status.
func (s *status) Write(p []byte) (n int, err error) {
	s.update(func() { n, err = s.w.Write(p) })
	return n, err
}

func (s *status) stop() {
	s.update(func() {
		if s.ticker != nil {
			s.ticker.Stop()
			s.ticker = nil
		}
	})
}

package steps

import (
	"context"
	"strings"
	"unicode/utf8"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/safetext"
)

const (
	// linesShown is how much of a failed command's output its error quotes.
	linesShown = 20
	// maxLine is where a line of output is broken.
	maxLine = 2000
)

// Run runs a command in a step's sandbox, and logs its output. If it fails, the error
// quotes the end of that, and says what the network refused.
func (b *Builder) Run(ctx context.Context, sb *core.Sandbox, cmd core.Command) error {
	output := &lineWriter{log: b.Log}
	cmd.Stdout, cmd.CombineOutput = output, true
	result, err := sb.Commands.Run(ctx, cmd)
	output.flush()
	if err != nil || result.ExitCode == 0 {
		return err
	}
	lines := append([]string{result.Exit.String()}, output.last...)
	refusals, _ := sb.Refusals() // They only add to this error.
	for _, refusal := range refusals {
		lines = append(lines, refusal.String())
	}
	return fault.Invalid.Errorf("%s", strings.Join(lines, "\n"))
}

// A lineWriter logs what is written to it, and keeps the last lines.
type lineWriter struct {
	log     func(string)
	pending []byte
	last    []string
}

func (w *lineWriter) Write(p []byte) (int, error) {
	for _, c := range p {
		isBreak := c == '\n' || c == '\r'
		if isBreak || len(w.pending) >= maxLine && utf8.RuneStart(c) || len(w.pending) >= maxLine+utf8.UTFMax {
			w.flush()
		}
		if !isBreak {
			w.pending = append(w.pending, c)
		}
	}
	return len(p), nil
}

func (w *lineWriter) flush() {
	if len(w.pending) == 0 {
		return
	}
	line := safetext.Printable(strings.ReplaceAll(safetext.StripANSI(string(w.pending)), "\t", " "))
	w.pending = w.pending[:0]
	w.last = append(w.last[max(len(w.last)+1-linesShown, 0):], line)
	w.log("  " + line)
}

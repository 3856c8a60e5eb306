package tools

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/tiffin-sandbox/tiffin/core"
)

const (
	// maxImages and maxImageSize keep a Result within what model APIs accept.
	maxImages    = 8
	maxImageSize = 3 << 20
	// maxFigures is how many figures of one cell are saved.
	maxFigures = 50
)

type runCodeArgs struct {
	Code           string  `json:"code" jsonschema_description:"The code to run."`
	Language       string  `json:"language,omitempty" jsonschema_description:"python (the default), javascript, shell, or the language of a Jupyter kernel that is installed."`
	TimeoutSeconds float64 `json:"timeout_seconds,omitempty" jsonschema_description:"Interrupt the code after this many seconds."`
}

func (s *set) runCodeTool() Tool {
	t := Define("run_code", fmt.Sprintf(
		"Run code in the sandbox as a notebook cell: variables, functions and imports last from call to call. "+
			"Returns what it prints and the value of its last expression. Top-level await works, and matplotlib "+
			"figures are saved as PNG files. The timeout is %g seconds by default and %g at most.",
		s.Timeout.Seconds(), s.MaxTimeout.Seconds()), s.runCode)
	t.Hints = Hints{Destructive: true}
	t.Example, t.Shorthand = `{"code": "sum(range(10))"}`, "code"
	return t
}

func (s *set) runCode(ctx context.Context, sb *core.Sandbox, args runCodeArgs) (Result, error) {
	switch {
	case strings.TrimSpace(args.Code) == "":
		return Result{}, errors.New("code is empty: give some, such as 1 + 1")
	case args.TimeoutSeconds < 0:
		return Result{}, errors.New("timeout_seconds is negative: leave it out for the default")
	}
	timeout := s.Timeout
	if args.TimeoutSeconds > 0 {
		timeout = max(time.Duration(min(args.TimeoutSeconds, s.MaxTimeout.Seconds())*float64(time.Second)), time.Millisecond)
	}
	out := &transcript{capture: s.newCapture(ctx, sb)}
	e, err := sb.Code.Run(ctx, core.Cell{
		Code: args.Code, Language: args.Language, Timeout: timeout, Stdout: out, Stderr: out, OnResult: out.show,
	})
	if err != nil {
		return Result{}, err
	}

	var r report
	if e.Restarted {
		r.note("the interpreter had died since the last call, so this ran in a new one with none of the earlier variables")
	}
	if e.Error != nil {
		out.line(e.Error.Traceback)
	}
	out.finish(&r)
	for _, note := range out.notes {
		r.note("%s", note)
	}
	if out.figures > maxFigures {
		r.note("%s not saved: draw fewer at a time", count(out.figures-maxFigures, "more figure"))
	}
	if e.ResultsDropped > 0 {
		r.note("%s too large or too many to keep: write such data to a file", count(e.ResultsDropped, "result"))
	}
	if e.Error != nil {
		r.note("%s%s", abridge(printable(e.Error.Error()), maxErrorText), s.afterFailure(e, timeout))
	}
	return Result{Text: r.String(), Failed: e.Error != nil, Images: out.images}, nil
}

// afterFailure tells the model what is left, and what to try next.
func (s *set) afterFailure(e *core.Execution, timeout time.Duration) (next string) {
	switch {
	case e.OutOfMemory:
		next = ". Work on less data at a time"
	case e.TimedOut && timeout < s.MaxTimeout:
		next = fmt.Sprintf(". It had %gs: raise timeout_seconds (at most %g)", timeout.Seconds(), s.MaxTimeout.Seconds())
	case e.TimedOut:
		next = fmt.Sprintf(". It had %gs, the longest allowed: use run_command with background", timeout.Seconds())
	}
	switch {
	case e.StateLost:
		next += ". Files are kept, but define variables and imports again"
	case e.Interrupted:
		next += ". Variables are kept"
	}
	return next
}

// A transcript is a cell's output with its results in their places, and its figures.
type transcript struct {
	*capture
	figures int
	notes   []string // on the figures; apart from the output, whose middle may be left out
	images  []Image
}

// line adds text on lines of its own.
func (t *transcript) line(text string) {
	if text == "" {
		return
	}
	if t.size > 0 && !bytes.HasSuffix(t.tail, newline) {
		text = "\n" + text
	}
	_, _ = io.WriteString(t.capture, strings.TrimSuffix(text, "\n")+"\n") // a capture never fails
}

func (t *transcript) show(d core.Display) {
	switch {
	case bytes.HasPrefix(d.PNG, []byte("\x89PNG\r\n\x1a\n")):
		t.figure(d.PNG, "png", "image/png")
	case bytes.HasPrefix(d.JPEG, []byte("\xff\xd8\xff")):
		t.figure(d.JPEG, "jpg", "image/jpeg")
	case d.SVG != "":
		t.figure([]byte(d.SVG), "svg", "")
	default:
		t.line(cmp.Or(d.Markdown, d.Text, string(d.JSON), d.HTML, d.LaTeX))
	}
}

// figure saves a figure, and with a media type also attaches it.
func (t *transcript) figure(data []byte, extension, mediaType string) {
	if t.figures++; t.figures > maxFigures {
		return
	}
	path := fmt.Sprintf("%s/%s.%s", savedDir, strings.ToLower(rand.Text()[:8]), extension)
	note := fmt.Sprintf("figure %d is saved as %s", t.figures, path)
	if err := t.files.Write(t.ctx, path, data); err != nil {
		path, note = "", fmt.Sprintf("figure %d could not be saved: %s", t.figures, abridge(printable(err.Error()), 200))
	}
	t.notes = append(t.notes, note)
	if mediaType != "" && len(t.images) < maxImages && len(data) <= maxImageSize {
		t.images = append(t.images, Image{MediaType: mediaType, Data: data, Path: path})
	}
}

package tools

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"strings"

	"github.com/tiffin-sandbox/tiffin/core"
)

const (
	// savedDir is outside the working directory, which may be the user's project.
	savedDir = "/tmp/tiffin-output"
	// saveEvery is how much output the host holds before it goes to the file.
	saveEvery = 1 << 20
)

var newline = []byte("\n")

// A capture takes any amount of output in a fixed amount of memory. It keeps the
// two ends for the model, and if there is more, saves it all in the sandbox.
type capture struct {
	ctx   context.Context // of the tool call, which the capture does not outlive
	files *core.Files
	opts  Options

	head, tail []byte // the first and the last bytes, up to MaxOutput of each
	size       int64
	breaks     int64 // newlines

	path    string
	unsaved []byte
	saved   int64
	saveErr error // ends the saving
}

func (s *set) newCapture(ctx context.Context, sb *core.Sandbox) *capture {
	name := strings.ToLower(rand.Text()[:8])
	return &capture{ctx: ctx, files: sb.Files, opts: s.Options, path: savedDir + "/" + name + ".log"}
}

// Write never fails: a command must not die because its output cannot be saved.
func (c *capture) Write(p []byte) (int, error) {
	keep := c.opts.MaxOutput
	c.size += int64(len(p))
	c.breaks += int64(bytes.Count(p, newline))
	c.head = append(c.head, p[:min(len(p), keep-len(c.head))]...)
	c.tail = append(c.tail, p[max(len(p)-keep, 0):]...)
	if extra := len(c.tail) - keep; extra > 0 {
		c.tail = c.tail[:copy(c.tail, c.tail[extra:])]
	}

	if c.saveErr == nil {
		room := c.opts.MaxSaved - c.saved - int64(len(c.unsaved))
		c.unsaved = append(c.unsaved, p[:min(int64(len(p)), room)]...)
	}
	if len(c.unsaved) > max(saveEvery, keep) {
		c.save()
	}
	return len(p), nil
}

func (c *capture) save() {
	if len(c.unsaved) == 0 {
		return
	}
	c.saveErr = c.files.WriteFrom(c.ctx, c.path, bytes.NewReader(c.unsaved), core.WriteOptions{Append: true})
	if c.saveErr == nil {
		c.saved += int64(len(c.unsaved))
	} else {
		// Most likely the disk is full, and the workload needs the room more.
		_ = c.files.Remove(c.ctx, c.path)
	}
	c.unsaved = c.unsaved[:0]
}

// finish adds the output to r.
func (c *capture) finish(r *report) {
	if c.size == int64(len(c.head)) {
		r.add(printable(string(c.head)))
		return
	}
	c.save()

	// Cut between lines, unless that would waste most of an end.
	half := c.opts.MaxOutput / 2
	head, tail := c.head[:half], c.tail[len(c.tail)-half:]
	if i := bytes.LastIndexByte(head, '\n'); i >= half/2 {
		head = head[:i+1]
	}
	if i := bytes.IndexByte(tail, '\n'); i >= 0 && i < half/2 {
		tail = tail[i+1:]
	}
	first := int64(bytes.Count(head, newline)) + 1
	last := max(first, c.breaks-int64(bytes.Count(tail, newline)))

	r.add(printable(string(head)))
	r.note("%s left out, in lines %d-%d. %s", count(c.size-int64(len(head)+len(tail)), "byte"), first, last, c.whereabouts(first))
	r.add(printable(string(tail)))
}

// whereabouts tells the model how to see the output from a line on.
func (c *capture) whereabouts(line int64) string {
	if c.saveErr != nil {
		return fmt.Sprintf("They could not be saved (%s): filter the output, with grep or tail for example.",
			abridge(printable(c.saveErr.Error()), 200))
	}
	what := "The whole output is"
	if c.saved < c.size {
		what = fmt.Sprintf("Only the first %d bytes of the output are", c.saved)
	}
	return fmt.Sprintf("%s in %s: use read_file with offset %d, or search_files.", what, c.path, line)
}

package tools

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/tiffin-sandbox/tiffin/core"
)

const (
	// maxCursors is well over the number of commands that a sandbox remembers.
	maxCursors = 4096
	// maxSuggested is how many processes the answer to a wrong id names.
	maxSuggested = 10
)

type processArgs struct {
	ProcessID string `json:"process_id" jsonschema_description:"The id that run_command gave for a background command."`
}

func (s *set) processOutputTool() Tool {
	t := Define("process_output",
		"Get what a background command has printed since you last asked, and whether it still runs. It does not wait.",
		s.processOutput)
	t.Hints = Hints{ReadOnly: true}
	t.Example, t.Shorthand = `{"process_id": "p4kq2xw7ab"}`, "process_id"
	return t
}

func (s *set) killProcessTool() Tool {
	t := Define("kill_process", "End a background command and all that it started, and get the last of its output.", s.killProcess)
	t.Hints = Hints{Destructive: true, Idempotent: true}
	t.Example, t.Shorthand = `{"process_id": "p4kq2xw7ab"}`, "process_id"
	return t
}

func (s *set) processOutput(ctx context.Context, sb *core.Sandbox, args processArgs) (Result, error) {
	p, err := findProcess(ctx, sb, args.ProcessID)
	if err != nil {
		return Result{}, err
	}
	text, exit, err := s.poll(ctx, sb, p)
	return Result{Text: text, Failed: exit != nil && exit.ExitCode != 0}, err
}

func (s *set) killProcess(ctx context.Context, sb *core.Sandbox, args processArgs) (Result, error) {
	p, err := findProcess(ctx, sb, args.ProcessID)
	if err != nil {
		return Result{}, err
	}
	if err := p.Kill(ctx); err != nil {
		return Result{}, err
	}
	text, _, err := s.poll(ctx, sb, p)
	return Result{Text: text}, err
}

// poll words the output of p that the model has not seen, and how p stands.
func (s *set) poll(ctx context.Context, sb *core.Sandbox, p *core.Process) (string, *core.Exit, error) {
	key := cursorKey{sb.ID(), p.ID()}
	news, err := p.Output(ctx, s.cursors.get(key))
	if err != nil {
		return "", nil, err
	}
	s.cursors.advance(key, news.Next)

	var r report
	if news.Missed > 0 {
		r.note("%s of earlier output are gone. To keep it all, redirect a command's output to a file.", count(news.Missed, "byte"))
	}
	out := s.newCapture(ctx, sb)
	_, _ = io.WriteString(out, news.Stdout+news.Stderr) // a capture never fails
	out.finish(&r)
	switch {
	case news.Exit != nil:
		r.note("ended: %s", explain(*news.Exit))
	case out.size == 0:
		r.note("still running, with no new output. To wait, use run_command with sleep.")
	default:
		r.note("still running")
	}
	return r.String(), news.Exit, nil
}

// findProcess answers a wrong id with the right ones.
func findProcess(ctx context.Context, sb *core.Sandbox, id string) (*core.Process, error) {
	p, err := sb.Commands.Get(ctx, strings.TrimSpace(id))
	if !errors.Is(err, core.ErrNotFound) {
		return p, err
	}
	list, err := sb.Commands.List(ctx)
	if err != nil {
		return nil, err
	}
	var known []string
	for _, info := range list {
		if info.Background {
			script := abridge(info.Script+strings.Join(info.Args, " "), 60)
			known = append(known, fmt.Sprintf("%.20s (%q)", info.ID, script))
		}
	}
	if len(known) == 0 {
		return nil, fmt.Errorf("there is no process %.40q. Start one with run_command and background set to true", id)
	}
	known = known[max(len(known)-maxSuggested, 0):]
	return nil, fmt.Errorf("there is no process %.40q. Use one of: %s", id, strings.Join(known, ", "))
}

type cursorKey struct{ sandbox, process string }

// cursors remembers how much of each process's output has been shown. It forgets
// the oldest first, at the cost of showing some output twice.
type cursors struct {
	mu      sync.Mutex // guards the fields below
	offsets map[cursorKey]int64
	order   []cursorKey
}

func (c *cursors) get(key cursorKey) int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.offsets[key]
}

func (c *cursors) advance(key cursorKey, offset int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.offsets == nil {
		c.offsets = make(map[cursorKey]int64)
	}
	if _, known := c.offsets[key]; !known {
		c.order = append(c.order, key)
	}
	c.offsets[key] = max(c.offsets[key], offset)
	if len(c.order) > maxCursors {
		delete(c.offsets, c.order[0])
		c.order = c.order[1:]
	}
}

package batch

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tiffin-sandbox/tiffin/core"
)

// maxMatches bounds the files and folders that one pattern finds.
const maxMatches = 1000

// A File is one that a task left. It has exactly one of the fields.
type File struct {
	Text   *string `json:"text,omitempty"`
	Base64 []byte  `json:"base64,omitempty"`
	Error  string  `json:"error,omitempty"`
}

// A collector reads files out of a sandbox. What is wrong with a file is the task's
// doing, and goes in its entry. Only a failure of the sandbox is an error.
type collector struct {
	sb    *core.Sandbox
	room  int64 // bytes that may still be read
	files map[string]File
}

func collect(ctx context.Context, sb *core.Sandbox, patterns []string, limit int64) (map[string]File, error) {
	c := collector{sb: sb, room: limit, files: make(map[string]File)}
	for _, pattern := range patterns {
		if err := c.note(ctx, pattern, c.pattern(ctx, pattern)); err != nil {
			return nil, err
		}
	}
	return c.files, nil
}

// pattern collects a file, all that a folder holds, or what a glob matches.
func (c *collector) pattern(ctx context.Context, pattern string) error {
	glob, opts := pattern, core.GlobOptions{Limit: maxMatches}
	switch info, err := c.sb.Files.Stat(ctx, pattern); {
	case err == nil && info.IsDir():
		glob, opts.Dir = "**", pattern
	case err == nil:
		return c.file(ctx, pattern)
	case !errors.Is(err, core.ErrNotFound):
		return err
	}
	found, err := c.sb.Files.Glob(ctx, glob, opts)
	if err != nil {
		return err
	}
	matched := false
	for _, info := range found.Files {
		if info.IsDir() {
			continue
		}
		matched = true
		name := info.Path
		if !path.IsAbs(pattern) {
			name = strings.TrimPrefix(name, strings.TrimSuffix(c.sb.Workdir(), "/")+"/")
		}
		if err := c.note(ctx, name, c.file(ctx, name)); err != nil {
			return err
		}
	}
	switch {
	case found.Truncated:
		return fmt.Errorf("only the first %d matches were collected: have the task make an archive", maxMatches)
	case !matched:
		return core.ErrNotFound
	}
	return nil
}

// file collects a regular file, or the one that a link leads to in the sandbox.
func (c *collector) file(ctx context.Context, name string) error {
	if _, done := c.files[key(name)]; done {
		return nil
	}
	tooLarge := errors.New("it takes the task's files over their limit (--max-collect)")
	if info, err := c.sb.Files.Stat(ctx, name); err != nil {
		return err
	} else if info.Size > c.room {
		return fmt.Errorf("at %d bytes, %w", info.Size, tooLarge)
	}
	r, err := c.sb.Files.Open(ctx, name)
	if err != nil {
		return err
	}
	defer r.Close()
	data, err := io.ReadAll(io.LimitReader(r, c.room+1)) // The file may have grown.
	if err != nil {
		return err
	}
	if int64(len(data)) > c.room {
		return tooLarge
	}
	c.room -= int64(len(data))
	c.files[key(name)] = fileOf(data)
	return nil
}

func fileOf(data []byte) File {
	if utf8.Valid(data) && !bytes.Contains(data, []byte{0}) {
		return File{Text: new(string(data))}
	}
	return File{Base64: data}
}

// note makes err the entry of name, or returns it if it is not about the file.
func (c *collector) note(ctx context.Context, name string, err error) error {
	if err == nil || ctx.Err() != nil || hasSandboxFailed(err) {
		return err
	}
	if errors.Is(err, core.ErrNotFound) {
		err = core.ErrNotFound
	} else if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	c.files[key(name)] = File{Error: err.Error()}
	return nil
}

// key returns a name that JSON can hold, and that no other path gets.
func key(name string) string {
	if !utf8.ValidString(name) {
		return strconv.Quote(name)
	}
	return name
}

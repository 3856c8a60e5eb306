package source

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
)

// Checkout makes a checkout whose HEAD is a commit of the repository, with its history and
// tags, and returns its folder, which goes when the change is closed. It borrows the
// repository's objects, and has none of its settings. Its only files are the given ones.
func (c *Change) Checkout(ctx context.Context, commit string, files map[string]string) (string, error) {
	dir, err := os.MkdirTemp(c.store.dir, "checkout-")
	if err != nil {
		return "", err
	}
	g := ours(filepath.Join(dir, ".git"))
	g.dir = dir
	_, err = g.run(ctx, nil, "--work-tree=.", "init", "--quiet", "--template=", "--object-format="+c.objectFormat)
	if err != nil {
		return "", err
	}
	tags, err := c.origin.run(ctx, nil, "for-each-ref", "--format=%(objectname) %(refname)", "refs/tags")
	if err != nil {
		return "", err
	}
	common, err := c.origin.word(ctx, "rev-parse", "--path-format=absolute", "--git-common-dir")
	if err != nil {
		return "", err
	}
	shallow, err := os.ReadFile(filepath.Join(common, "shallow"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}

	contents := map[string]string{
		".git/HEAD":                    commit + "\n",
		".git/packed-refs":             tags,
		".git/objects/info/alternates": filepath.Join(common, "objects") + "\n",
	}
	if len(shallow) > 0 {
		contents[".git/shallow"] = string(shallow)
	}
	for name, text := range files {
		if valid(name) {
			contents[name] = text
		}
	}
	return dir, writeAll(dir, contents)
}

func writeAll(dir string, contents map[string]string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for name, text := range contents {
		if err := root.MkdirAll(path.Dir(name), 0o755); err != nil {
			return err
		}
		if err := root.WriteFile(name, []byte(text), 0o644); err != nil {
			return err
		}
	}
	return nil
}

// Messages returns the messages of the change's last commits, oldest first.
func (c *Change) Messages(ctx context.Context, limit int) ([]string, error) {
	out, err := c.origin.run(ctx, nil, "rev-list", "--no-merges", "--reverse", "--max-count="+strconv.Itoa(limit),
		"--format=%x00%B%x00", c.Base.Commit+".."+c.Head.Commit)
	var messages []string
	for i, part := range strings.Split(out, "\x00") {
		if i%2 == 1 { // The others are the lines that name each commit.
			messages = append(messages, strings.TrimSpace(part))
		}
	}
	return messages, err
}

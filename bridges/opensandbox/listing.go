package opensandbox

import (
	"cmp"
	"io/fs"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/guest/fault"
)

const (
	// maxEntries bounds one listing or search.
	maxEntries = 100_000
	// maxAccounts is how much of /etc/passwd and /etc/group is read.
	maxAccounts = 1 << 20
)

var errTooMany = fault.Limit.Errorf("there are more than %d entries: name a folder further down", maxEntries)

type fileInfo struct {
	Path       string    `json:"path"`
	Type       string    `json:"type"`
	Size       int64     `json:"size"`
	ModifiedAt time.Time `json:"modified_at"`
	CreatedAt  time.Time `json:"created_at"`
	permission
}

// describe translates files, with the names of their owners.
func (c *call) describe(files []core.FileInfo) []fileInfo {
	users, groups := c.accounts("/etc/passwd"), c.accounts("/etc/group")
	name := func(names map[string]string, id int) string { return cmp.Or(names[strconv.Itoa(id)], strconv.Itoa(id)) }
	kinds := map[fs.FileMode]string{0: "file", fs.ModeDir: "directory", fs.ModeSymlink: "symlink"}
	described := make([]fileInfo, len(files))
	for i, f := range files {
		mode, _ := strconv.Atoi(strconv.FormatUint(uint64(f.Mode.Perm()), 8))
		modified := stamp(f.ModTime)
		if year := modified.Year(); year < 1 || year > 9999 { // which no SDK could read
			modified = time.Unix(0, 0).UTC()
		}
		described[i] = fileInfo{
			Path: f.Path, Type: cmp.Or(kinds[f.Mode.Type()], "other"), Size: f.Size, ModifiedAt: modified, CreatedAt: modified,
			permission: permission{Owner: name(users, f.UID), Group: name(groups, f.GID), Mode: mode},
		}
	}
	return described
}

// accounts returns the first name of each id in a table of users or groups.
func (c *call) accounts(table string) map[string]string {
	text, _ := c.readText(table, maxAccounts) // without it, numbers stand for names
	names := map[string]string{}
	for line := range strings.Lines(text) {
		if fields := strings.SplitN(line, ":", 4); len(fields) == 4 && len(fields[0]) <= 256 {
			names[fields[2]] = cmp.Or(names[fields[2]], fields[0])
		}
	}
	return names
}

func statFiles(c *call) error {
	var files []core.FileInfo
	err := c.eachPath(c.query["path"], func(_, name string) error {
		info, err := c.files.Lstat(c.ctx, name)
		files = append(files, info)
		return err
	})
	if err != nil {
		return err
	}
	byPath := map[string]fileInfo{}
	for i, info := range c.describe(files) {
		byPath[c.query["path"][i]] = info
	}
	return c.reply(http.StatusOK, byPath)
}

// searchFiles finds the files, at any depth, whose names match a pattern.
func searchFiles(c *call) error {
	dir, err := c.path(c.query.Get("path"))
	if err == nil {
		_, err = c.files.Stat(c.ctx, dir)
	}
	if err != nil {
		return err
	}
	pattern := "**/" + cmp.Or(c.query.Get("pattern"), "*")
	found, err := c.files.Glob(c.ctx, pattern, core.GlobOptions{Dir: dir, Limit: maxEntries})
	if err != nil {
		return err
	}
	if found.Truncated {
		return errTooMany
	}
	return c.reply(http.StatusOK, c.describe(slices.DeleteFunc(found.Files, core.FileInfo.IsDir)))
}

func listDir(c *call) error {
	depth, depthErr := c.number("depth", 0, 1)
	dir, err := c.path(c.query.Get("path"))
	if err = cmp.Or(depthErr, err); err != nil {
		return err
	}
	root, err := c.files.Lstat(c.ctx, dir)
	if err != nil {
		return err
	}
	if !root.IsDir() {
		return fault.NotDir.Errorf("%.200q is not a folder, and a link is not followed", dir)
	}
	var files []core.FileInfo
	if err := c.walk(dir, depth, &files); err != nil {
		return err
	}
	return c.reply(http.StatusOK, c.describe(files))
}

// walk adds a folder's entries to files, each followed by its own.
func (c *call) walk(dir string, depth int64, files *[]core.FileInfo) error {
	if depth == 0 {
		return nil
	}
	entries, err := c.files.List(c.ctx, dir)
	for _, entry := range entries {
		if *files = append(*files, entry); len(*files) > maxEntries {
			return errTooMany
		}
		if entry.IsDir() {
			if err := c.walk(entry.Path, depth-1, files); err != nil {
				return err
			}
		}
	}
	return err
}

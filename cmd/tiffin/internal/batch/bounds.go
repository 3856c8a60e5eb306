package batch

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/netrule"
)

// parseNetwork returns the policy that a task asks for, if the flags allow all that it does.
// What they deny stays denied. It returns nil if the task does not ask.
func (d Defaults) parseNetwork(text json.RawMessage) (*core.Network, error) {
	if isAbsent(text) {
		return nil, nil
	}
	var asked core.Network
	var word string
	switch {
	case decode(text, &word) == nil && (word == "none" || word == "public"):
		asked.Public = word == "public"
	case decode(text, &asked) != nil:
		return nil, errors.New(`give "none", "public" or an object such as {"allow": ["@pypi"], "deny": []}`)
	}
	if err := asked.Validate(); err != nil {
		names := map[string]string{"Network.Allow": "allow", "Network.Deny": "deny"}
		return nil, errors.New(fault.Reword(err, func(field string) string { return names[withoutIndex(field)] }))
	}

	most := d.Spec.Network
	if asked.Public && !most.Public {
		return nil, errors.New("the batch has no public network: run it with --net public")
	}
	for _, rule := range asked.Allow {
		isAllowed := slices.Contains(most.Allow, rule) || most.Public && netrule.IsPublic(rule)
		if !isAllowed {
			return nil, fmt.Errorf("the batch does not allow %q: run it with --allow for that rule", rule)
		}
	}
	asked.Deny = slices.Concat(most.Deny, asked.Deny)
	return &asked, nil
}

// hostPath returns where a path that a task has written is, if it leads into an allowed folder.
func (d Defaults) hostPath(written string) (string, error) {
	name := filepath.FromSlash(written)
	if !filepath.IsAbs(name) {
		name = filepath.Join(d.Dir, name)
	}
	name, err := filepath.Abs(name)
	if err != nil {
		return "", err
	}
	target, err := filepath.EvalSymlinks(name)
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("%.200q does not exist", name)
	}
	if err != nil {
		return "", err
	}
	if !slices.ContainsFunc(d.AllowedPaths, func(dir string) bool { return isBeneath(target, dir) }) {
		return "", fmt.Errorf("tasks may not read %.200q: give --allow-path a folder that holds it", target)
	}
	return name, nil
}

// flagPath is hostPath for a path that begins at the working directory, as those of flags do.
func (d Defaults) flagPath(written string) (string, error) {
	d.Dir = "."
	return d.hostPath(written)
}

// isBeneath reports whether a path with no links in it is dir or beneath it.
func isBeneath(target, dir string) bool {
	dir, absErr := filepath.Abs(dir)
	dir, linkErr := filepath.EvalSymlinks(dir)
	inner, relErr := filepath.Rel(dir, target)
	return errors.Join(absErr, linkErr, relErr) == nil && filepath.IsLocal(inner)
}

package steps

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// An Owner is a user and a group, by number.
type Owner struct{ UID, GID int }

// FindOwner looks up a user, and optionally ":" and a group, in a sandbox. As in a
// Dockerfile, a number with no group is the group too. The default is root.
func FindOwner(ctx context.Context, sb *core.Sandbox, spec string) (Owner, error) {
	const idField, groupField = 2, 3
	user, group, _ := strings.Cut(spec, ":")
	var owner Owner
	var err error
	if owner.UID, err = findID(ctx, sb, "/etc/passwd", cmp.Or(user, "0"), idField); err != nil {
		return owner, err
	}
	if group == "" {
		owner.GID, err = findID(ctx, sb, "/etc/passwd", cmp.Or(user, "0"), groupField)
	} else {
		owner.GID, err = findID(ctx, sb, "/etc/group", group, idField)
	}
	return owner, err
}

// findID returns a name as a number, or else a field of its row in a file of accounts.
func findID(ctx context.Context, sb *core.Sandbox, file, name string, field int) (int, error) {
	if id, err := strconv.ParseUint(name, 10, 31); err == nil || name == "root" {
		return int(id), nil
	}
	accounts, err := sb.Files.Read(ctx, file)
	if err != nil && !errors.Is(err, core.ErrNotFound) {
		return 0, err
	}
	for line := range strings.Lines(string(accounts)) {
		row := strings.Split(strings.TrimSpace(line), ":")
		if len(row) <= field || row[0] != name {
			continue
		}
		if id, err := strconv.ParseUint(row[field], 10, 31); err == nil {
			return int(id), nil
		}
	}
	return 0, fault.Invalid.Errorf("there is no %.80q in the image's %s: add it in an earlier step", name, file)
}

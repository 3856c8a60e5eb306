package e2b

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/guest/fault"
)

const (
	defaultUser = "user"
	defaultHome = "/home/user"
	superuser   = "0:0"

	passwdFile = "/etc/passwd"
	groupFile  = "/etc/group"
	maxTable   = 1 << 20
)

// The SDKs run each command in a login shell, and /etc/profile resets PATH. This puts
// back the one that the shell was given: the image's, the sandbox's or the command's.
const (
	keepPathFile   = "/etc/profile.d/00-tiffin-path.sh"
	keepPathScript = `# Undoes the reset of PATH in /etc/profile.
if [ -n "${BASH-}" ] && [ -r "/proc/$$/environ" ]; then
	while IFS= read -r -d '' tiffin_entry; do
		case $tiffin_entry in PATH=*) export PATH="${tiffin_entry#PATH=}" ;; esac
	done <"/proc/$$/environ"
	unset tiffin_entry
fi
`
)

// The fields of a row of /etc/passwd. The first and the third are also /etc/group's.
const (
	nameField  = 0
	idField    = 2
	gidField   = 3
	homeField  = 5
	passwdSize = 7
)

// A table is the rows of /etc/passwd or /etc/group. A row may lack any field but its first.
type table [][]string

func parseTable(text string) (t table) {
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		t = append(t, strings.Split(strings.TrimRight(line, "\r\n"), ":"))
	}
	return t
}

// readTable returns a table of the sandbox's. One that is missing is empty.
func readTable(ctx context.Context, sb *core.Sandbox, name string) (table, error) {
	file, err := sb.Files.As(superuser).OpenRange(ctx, name, 0, maxTable)
	if errors.Is(err, core.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(file)
	if len(text) == maxTable {
		return nil, fault.Limit.Errorf("the sandbox's %s is over %d MiB", name, maxTable>>20)
	}
	return parseTable(string(text)), err
}

// user returns a user's row, or nil.
func (t table) user(name string) []string {
	if i := slices.IndexFunc(t, func(row []string) bool { return len(row) >= passwdSize && row[nameField] == name }); i >= 0 {
		return t[i]
	}
	return nil
}

// names returns the name of each id.
func (t table) names() map[string]string {
	names := make(map[string]string)
	for _, row := range slices.Backward(t) {
		if len(row) > idField {
			names[row[idField]] = row[nameField]
		}
	}
	return names
}

// with returns the table's text with a row in place of any of that name. It goes first,
// so that it is also the one that its id finds.
func (t table) with(row ...string) []byte {
	lines := []string{strings.Join(row, ":")}
	for _, other := range t {
		if other[nameField] != row[nameField] {
			lines = append(lines, strings.Join(other, ":"))
		}
	}
	return []byte(strings.Join(lines, "\n") + "\n")
}

// furnish gives a new sandbox what the SDKs expect of any template: the user "user", at
// home in /home/user. Where a sandbox has only one id, that is a name for root.
func furnish(ctx context.Context, sb *core.Sandbox) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("add the user %q to the image: %w", defaultUser, err)
		}
	}()
	users, err := readTable(ctx, sb, passwdFile)
	if err != nil {
		return err
	}
	groups, err := readTable(ctx, sb, groupFile)
	if err != nil {
		return err
	}
	row := users.user(defaultUser)
	if row == nil {
		row = []string{defaultUser, "x", "1000", "1000", "", "", "/bin/sh"}
	}
	row[homeField] = defaultHome
	root := sb.Files.As(superuser)
	if err := root.Mkdir(ctx, defaultHome); err != nil {
		return err
	}
	switch err := root.Chown(ctx, defaultHome, row[idField]+":"+row[gidField]); {
	case errors.Is(err, core.ErrInvalid): // the id is not mapped
		row[idField], row[gidField] = "0", "0"
	case err != nil:
		return err
	}
	files := []core.File{{Path: passwdFile, Data: users.with(row...)}, {Path: keepPathFile, Data: []byte(keepPathScript)}}
	if groups.names()[row[gidField]] != defaultUser {
		files = append(files, core.File{Path: groupFile, Data: groups.with(defaultUser, "x", row[gidField], "")})
	}
	return root.WriteAll(ctx, files...)
}

// An actor is a user of a sandbox, on whose behalf a call is made. As on E2B, it has
// root's rights in calls on files, and owns what they make.
type actor struct {
	sb         *core.Sandbox
	files      *core.Files
	name, home string
	users      table
}

// actAs finds a user in the call's sandbox. With no name it is the default one.
func (c *call) actAs(name string) (*actor, error) {
	users, err := readTable(c.ctx, c.sb, passwdFile)
	if err != nil {
		return nil, err
	}
	a := &actor{sb: c.sb, files: c.sb.Files.As(superuser), name: cmp.Or(name, defaultUser), home: "/root", users: users}
	if row := users.user(a.name); row != nil {
		a.home = path.Join("/", row[homeField])
	} else if a.name != "root" {
		return nil, fault.Mark(errUnknownUser, fmt.Errorf("there is no user %.40q in the sandbox's %s", a.name, passwdFile))
	}
	return a, nil
}

// actor is actAs for a procedure, whose user comes as a name with no password.
func (c *call) actor() (*actor, error) {
	name, _, _ := c.r.BasicAuth()
	return c.actAs(name)
}

// resolve makes a path absolute. A relative one begins at the user's home, as "~" does.
func (a *actor) resolve(name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	if name == "~" || strings.HasPrefix(name, "~/") {
		name = name[1:]
	}
	return path.Join(a.home, name)
}

// mkdir makes a folder and its missing parents, for the user.
func (a *actor) mkdir(ctx context.Context, dir string) error {
	if _, err := a.files.Stat(ctx, dir); !errors.Is(err, core.ErrNotFound) || dir == "/" {
		return err
	}
	if err := a.mkdir(ctx, path.Dir(dir)); err != nil {
		return err
	}
	if err := a.files.Mkdir(ctx, dir); err != nil {
		return err
	}
	return a.files.Chown(ctx, dir, a.name)
}

// nameOf returns the name of a user or a group, or else its number.
func nameOf(names map[string]string, id int) string {
	return cmp.Or(names[strconv.Itoa(id)], strconv.Itoa(id))
}

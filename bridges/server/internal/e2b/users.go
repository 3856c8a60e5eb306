package e2b

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/compat"
	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

const (
	defaultUser = "user"
	superuser   = "0:0"

	sudoersFile = "/etc/sudoers.d/e2b"
	sudoersRule = defaultUser + " ALL=(ALL:ALL) NOPASSWD: ALL\n"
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

// The further fields of a user's row.
const (
	gidField   = 3
	homeField  = 5
	passwdSize = 7
)

// userRow returns a user's row, or nil.
func userRow(t compat.Accounts, name string) []string {
	isNamed := func(row []string) bool { return len(row) >= passwdSize && row[compat.NameField] == name }
	if i := slices.IndexFunc(t, isNamed); i >= 0 {
		return t[i]
	}
	return nil
}

// withRow returns the file's text with a row in place of any of that name. It goes
// first, so that it is also the one that its id finds.
func withRow(t compat.Accounts, row ...string) []byte {
	lines := []string{strings.Join(row, ":")}
	for _, other := range t {
		if other[compat.NameField] != row[compat.NameField] {
			lines = append(lines, strings.Join(other, ":"))
		}
	}
	return []byte(strings.Join(lines, "\n") + "\n")
}

// prepareForSDKs gives a new sandbox what the SDKs expect of any template: the user "user",
// at home in /home/user and free to use sudo.
func prepareForSDKs(ctx context.Context, sb *core.Sandbox) error {
	info, err := sb.Info(ctx)
	if err != nil {
		return err
	}
	if driver.ParseImage(info.Image).Kind == driver.HostImage && info.Workdir != wire.DefaultWorkdir {
		// Programs make that folder themselves, as the user. One with files in it stays.
		_ = sb.Files.As(superuser).Remove(ctx, wire.DefaultWorkdir)
	}
	return addUser(ctx, sb, defaultUser)
}

// addUser adds a user who is missing. Where a sandbox has only one id, that is a name for root.
func addUser(ctx context.Context, sb *core.Sandbox, name string) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("add the user %.40q to the image: %w", name, err)
		}
	}()
	if name == "" || strings.ContainsAny(name, ":/\n") || strings.HasPrefix(name, ".") {
		return fault.Invalid.Errorf("that is not a user's name")
	}
	root := sb.Files.As(superuser)
	users, err := compat.ReadAccounts(ctx, root, compat.PasswdFile)
	if err != nil {
		return err
	}
	groups, err := compat.ReadAccounts(ctx, root, compat.GroupFile)
	if err != nil {
		return err
	}
	row, home := userRow(users, name), homeOf(name)
	switch {
	case row == nil:
		id := freeID(users, groups, name)
		row = []string{name, "x", id, id, "", "", "/bin/sh"}
	case name != defaultUser:
		return nil
	}
	row[homeField] = home
	if err := root.Mkdir(ctx, home); err != nil {
		return err
	}
	switch err := root.Chown(ctx, home, row[compat.IDField]+":"+row[gidField]); {
	case errors.Is(err, core.ErrInvalid): // the id is not mapped
		row[compat.IDField], row[gidField] = "0", "0"
	case err != nil:
		return err
	}
	files := []core.File{
		{Path: compat.PasswdFile, Data: withRow(users, row...)}, {Path: keepPathFile, Data: []byte(keepPathScript)},
	}
	if name == defaultUser {
		files = append(files, core.File{Path: sudoersFile, Data: []byte(sudoersRule), Mode: 0o440})
	}
	if groups.Names()[row[gidField]] != name {
		group := withRow(groups, name, "x", row[gidField], "")
		files = append(files, core.File{Path: compat.GroupFile, Data: group})
	}
	return root.WriteAll(ctx, files...)
}

// freeID returns the id of a new user. The default one always has the same.
func freeID(users, groups compat.Accounts, name string) string {
	const defaultID = 1000
	id := defaultID
	byUID, byGID := users.Names(), groups.Names()
	for name != defaultUser && (id == defaultID || byUID[strconv.Itoa(id)]+byGID[strconv.Itoa(id)] != "") {
		id++
	}
	return strconv.Itoa(id)
}

// An actor is a user of a sandbox, on whose behalf a call is made. As on E2B, it has
// root's rights in calls on files, and owns what they make.
type actor struct {
	files      *core.Files
	name, home string
	users      compat.Accounts
}

// actAs finds a user in the call's sandbox. With no name it is the default one.
func (c *call) actAs(name string) (*actor, error) {
	return findActor(c.ctx, c.sb, cmp.Or(name, c.labels[userLabel], defaultUser))
}

func findActor(ctx context.Context, sb *core.Sandbox, name string) (*actor, error) {
	root := sb.Files.As(superuser)
	users, err := compat.ReadAccounts(ctx, root, compat.PasswdFile)
	if err != nil {
		return nil, err
	}
	a := &actor{files: root, name: name, home: "/root", users: users}
	if row := userRow(users, a.name); row != nil {
		a.home = path.Join("/", row[homeField])
	} else if a.name != "root" {
		unknown := fmt.Errorf("there is no user %.40q in the sandbox's %s", a.name, compat.PasswdFile)
		return nil, fault.Mark(errUnknownUser, unknown)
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

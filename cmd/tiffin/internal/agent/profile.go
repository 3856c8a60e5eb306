// Package agent runs the user's own coding CLI, such as Claude Code, in a sandbox.
// A profile says what one CLI needs. docs/agents.md is the manual.
package agent

import (
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/pelletier/go-toml/v2"

	"github.com/tiffin-sandbox/tiffin/internal/textfile"
)

const profileVersion = 1

//go:embed profiles/*.toml
var builtIn embed.FS

// A Profile describes a coding CLI.
type Profile struct {
	Version int `toml:"version"`
	// Program is looked up in the host's PATH. Install says how to get it.
	Program string `toml:"program"`
	Install string `toml:"install"`
	// Args are always given, and PromptArgs after them if there is a prompt.
	Args       []string `toml:"args"`
	PromptArgs []string `toml:"prompt_args"`
	// Prepare is a script that runs in the sandbox before each start of the program.
	Prepare string            `toml:"prepare"`
	API     API               `toml:"api"`
	Allow   []string          `toml:"allow"`
	Env     map[string]string `toml:"env"`
}

// An API is the service that a CLI's model runs on.
type API struct {
	// URL is the default, which the host's variable URLVariable replaces.
	URL         string `toml:"url"`
	URLVariable string `toml:"url_variable"`
	// Keys name the variables that may hold a credential. The first that is set is used.
	Keys []string `toml:"keys"`
}

// ProfilesDir returns the folder of the user's own profiles.
func ProfilesDir() string {
	config, _ := os.UserConfigDir() // With no home there are none.
	return filepath.Join(cmp.Or(config, os.DevNull), "tiffin", "agents")
}

// Load returns the profile with a name. One of the user's hides a built-in one. No profile
// is ever read from a checkout, since a profile says where a key may go.
func Load(name string) (Profile, error) {
	file := filepath.Join(ProfilesDir(), name+".toml")
	text, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		text, err = builtIn.ReadFile("profiles/" + name + ".toml")
	}
	if !IsName(name) || errors.Is(err, fs.ErrNotExist) {
		return Profile{}, fmt.Errorf("there is no agent %q: use %s, or write a profile in %s",
			name, strings.Join(names(), ", "), ProfilesDir())
	}
	if err != nil {
		return Profile{}, err
	}
	profile, err := parse(text)
	if err != nil {
		return Profile{}, fmt.Errorf("%s: %w", file, err)
	}
	return profile, nil
}

// IsName reports whether a word could name a profile, and so be part of a sandbox's name.
func IsName(name string) bool {
	const maxLength = 20
	return name != "" && len(name) <= maxLength && slug(name) == name
}

// slug returns a text's lower-case letters and digits, with a hyphen for each run of others.
func slug(text string) string {
	isOther := func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') }
	return strings.Join(strings.FieldsFunc(strings.ToLower(text), isOther), "-")
}

// names lists the profiles.
func names() []string {
	own, _ := os.ReadDir(ProfilesDir())
	included, _ := builtIn.ReadDir("profiles")
	var found []string
	for _, file := range append(own, included...) {
		if name, ok := strings.CutSuffix(file.Name(), ".toml"); ok && IsName(name) {
			found = append(found, name)
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}

func parse(text []byte) (p Profile, err error) {
	// A file from Windows must not put carriage returns in the script.
	decoded := strings.ReplaceAll(textfile.Decode(text), "\r\n", "\n")
	err = toml.NewDecoder(strings.NewReader(decoded)).DisallowUnknownFields().Decode(&p)
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		line, _ := unknown.Errors[0].Position()
		return p, fmt.Errorf("line %d: a profile has no key %q", line, strings.Join(unknown.Errors[0].Key(), "."))
	}
	if bad, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := bad.Position()
		return p, fmt.Errorf("line %d: %s", line, strings.TrimPrefix(bad.Error(), "toml: "))
	}
	switch {
	case err != nil:
		return p, err
	case p.Version != profileVersion:
		return p, fmt.Errorf("its version is %d, and this Tiffin reads only `version = %d`", p.Version, profileVersion)
	case p.Program == "":
		return p, errors.New("it needs a program")
	case len(p.API.Keys) > 0 && p.API.URL == "":
		return p, errors.New("it needs an api.url, to which the key may go")
	}
	return p, nil
}

package jupyter

import (
	"encoding/json"
	"path"
	"slices"
	"strings"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/guest/account"
	"github.com/tiffin-sandbox/tiffin/internal/guest/files"
)

// A Place is where a kernel will run.
type Place struct {
	Files *files.FS
	User  *account.User
	Env   []string // NAME=value
}

// A spec is a kernel.json.
type spec struct {
	Argv          []string          `json:"argv"`
	Language      string            `json:"language"`
	InterruptMode string            `json:"interrupt_mode"`
	Env           map[string]string `json:"env"`

	dir string
}

func (p Place) getenv(name string) string {
	for _, entry := range p.Env {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// dataDirs are Jupyter's, in its order. It has no Python to ask for its prefix,
// so the prefix of each folder in PATH stands in.
func (p Place) dataDirs() []string {
	dirs := append(strings.Split(p.getenv("JUPYTER_PATH"), ":"),
		p.getenv("JUPYTER_DATA_DIR"), path.Join(p.getenv("HOME"), ".local/share/jupyter"))
	for bin := range strings.SplitSeq(p.getenv("PATH"), ":") {
		dirs = append(dirs, path.Join(bin, "../share/jupyter"))
	}
	dirs = append(dirs, "/usr/local/share/jupyter", "/usr/share/jupyter")
	return slices.DeleteFunc(dirs, func(dir string) bool { return !path.IsAbs(dir) })
}

// HasKernel reports whether the image has a kernel for a language.
func (p Place) HasKernel(language string) bool {
	err := p.User.Do(func() error {
		_, err := p.find(language)
		return err
	})
	return err == nil
}

// find returns the kernel with a name, or else the first one for that language.
// The prefix "jupyter:" is optional.
func (p Place) find(language string) (*spec, error) {
	want := strings.TrimPrefix(language, "jupyter:")
	var byLanguage *spec
	choices := []string{"python", "javascript", "typescript", "shell"}
	for _, dir := range p.dataDirs() {
		// Most of these directories do not exist.
		entries, _ := p.Files.List(path.Join(dir, "kernels"))
		for _, entry := range entries {
			s := &spec{dir: string(entry.Path)}
			text := p.Files.Text(path.Join(s.dir, "kernel.json"))
			valid, name := json.Unmarshal([]byte(text), s) == nil && len(s.Argv) > 0, path.Base(s.dir)
			switch {
			case strings.EqualFold(name, want) && valid:
				return s, nil
			case strings.EqualFold(name, want):
				return nil, fault.Invalid.Errorf("%s/kernel.json is not JSON with an argv: install the kernel again",
					s.dir)
			case valid && byLanguage == nil && strings.EqualFold(s.Language, want):
				byLanguage = s
			case valid && !slices.Contains(choices, "jupyter:"+name):
				choices = append(choices, "jupyter:"+name)
			}
		}
	}
	if byLanguage == nil {
		return nil, fault.Unsupported.Errorf("the image has no Jupyter kernel for %q: install one, or use one of %s",
			want, strings.Join(choices, ", "))
	}
	return byLanguage, nil
}

// command returns the kernel's arguments and environment.
func (s *spec) command(p Place, connectionFile string) (args, env []string) {
	fill := strings.NewReplacer("{connection_file}", connectionFile, "{resource_dir}", s.dir)
	for _, arg := range s.Argv {
		args = append(args, fill.Replace(arg))
	}
	env = slices.DeleteFunc(slices.Clone(p.Env), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		_, replaced := s.Env[name]
		return replaced
	})
	var variables []string
	for _, entry := range p.Env {
		name, value, _ := strings.Cut(entry, "=")
		variables = append(variables, "${"+name+"}", value)
	}
	expand := strings.NewReplacer(variables...)
	for name, value := range s.Env {
		env = append(env, name+"="+expand.Replace(value))
	}
	return args, env
}

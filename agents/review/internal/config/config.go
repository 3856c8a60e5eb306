// Package config reads a repository's settings for reviews.
package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/pelletier/go-toml/v2"

	"github.com/tiffin-sandbox/tiffin/agents/review/internal/plan"
)

// File is the name of the settings.
const File = ".tiffin-review.toml"

// triggers are the values of the setting block.
var triggers = []string{
	"test", "build", "lint", "fault", "behavior-change", "concern", "uncovered", "old-test", "mutation",
}

// Config is what a [File] says.
type Config struct {
	Commands plan.Config
	Env      map[string]string
	// Block lists what blocks a change. It is nil for the default.
	Block []string
	// Rules are for the model.
	Rules string

	ignore     []string
	dismissals []dismissal
}

// A dismissal sets aside the findings whose file matches Path and whose title holds Title.
type dismissal struct{ Path, Title, Reason string }

// Parse reads a [File].
func Parse(text string) (Config, error) {
	var file struct {
		Version                  int
		Setup, Build, Lint, Test any
		Env                      map[string]string
		Block, Ignore            []string
		Rules                    string
		Dismiss                  []dismissal
	}
	err := toml.NewDecoder(strings.NewReader(text)).DisallowUnknownFields().Decode(&file)
	if file.Version > 1 {
		return Config{}, fmt.Errorf("version %d needs a later tiffin-review", file.Version)
	}
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		line, _ := unknown.Errors[0].Position()
		return Config{}, fmt.Errorf("line %d: there is no setting %s: "+
			"use version, setup, build, lint, test, env, block, ignore, rules or dismiss",
			line, strings.Join(unknown.Errors[0].Key(), "."))
	}
	if bad, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := bad.Position()
		return Config{}, fmt.Errorf("line %d: %w", line, err)
	}
	if err != nil {
		return Config{}, err
	}

	c := Config{Env: file.Env, Block: file.Block, Rules: file.Rules, ignore: file.Ignore, dismissals: file.Dismiss}
	err = errors.Join(
		readScripts(&c.Commands.Setup, "setup", file.Setup),
		readScripts(&c.Commands.Build, "build", file.Build),
		readScripts(&c.Commands.Lint, "lint", file.Lint),
		readScripts(&c.Commands.Test, "test", file.Test),
		c.validate(),
	)
	return c, err
}

// readScripts reads a setting that is one script or a list of them.
func readScripts(scripts *[]string, key string, value any) error {
	if value == nil {
		return nil
	}
	items, isList := value.([]any)
	if !isList {
		items = []any{value}
	}
	*scripts = []string{}
	for _, item := range items {
		script, ok := item.(string)
		if !ok {
			return fmt.Errorf("%s is %v: give a command in quotes, or a list of them", key, value)
		}
		*scripts = append(*scripts, script)
	}
	return nil
}

func (c Config) validate() error {
	for _, trigger := range c.Block {
		if !slices.Contains(triggers, trigger) {
			return fmt.Errorf("block has %q: use %s", trigger, strings.Join(triggers, ", "))
		}
	}
	patterns := slices.Clone(c.ignore)
	for _, d := range c.dismissals {
		if d.Reason == "" || d.Path == "" && d.Title == "" {
			return errors.New("each dismiss needs a reason, and a path or a title")
		}
		patterns = append(patterns, d.Path)
	}
	for _, pattern := range patterns {
		if !doublestar.ValidatePattern(pattern) {
			return fmt.Errorf("%q is not a pattern: give one such as docs/** or **/*.pb.go", pattern)
		}
	}
	return nil
}

// matches reports whether a pattern matches a file, or a folder that holds it.
func matches(pattern, name string) bool {
	pattern = strings.Trim(strings.TrimPrefix(pattern, "./"), "/")
	return doublestar.MatchUnvalidated(pattern, name) || doublestar.MatchUnvalidated(pattern+"/**", name)
}

// Ignores reports whether a file, by its path from the top of the repository, does not count.
func (c Config) Ignores(name string) bool {
	return slices.ContainsFunc(c.ignore, func(pattern string) bool { return matches(pattern, name) })
}

// Dismisses returns the reason for which a finding is set aside, or "".
func (c Config) Dismisses(name, title string) string {
	if c.Ignores(name) {
		return "its file is ignored"
	}
	for _, d := range c.dismissals {
		hasTitle := strings.Contains(strings.ToLower(title), strings.ToLower(d.Title))
		if hasTitle && (d.Path == "" || matches(d.Path, name)) {
			return d.Reason
		}
	}
	return ""
}

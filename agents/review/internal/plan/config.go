package plan

import (
	"errors"
	"fmt"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// ConfigFile is the name of a repository's settings.
const ConfigFile = ".tiffin-review.toml"

// Config holds the commands that replace the detected ones. A nil list replaces
// nothing.
type Config struct {
	Setup, Build, Lint, Test []string
	Env                      map[string]string
}

func (c Config) commands() map[Kind][]string {
	return map[Kind][]string{Setup: c.Setup, Build: c.Build, Lint: c.Lint, Test: c.Test}
}

// ParseConfig reads a [ConfigFile].
func ParseConfig(text string) (Config, error) {
	var file struct {
		Version                  int
		Setup, Build, Lint, Test any
		Env                      map[string]string
	}
	err := toml.NewDecoder(strings.NewReader(text)).DisallowUnknownFields().Decode(&file)
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok && file.Version <= 1 {
		line, _ := unknown.Errors[0].Position()
		return Config{}, fmt.Errorf("line %d: there is no setting %s: use version, setup, build, lint, test or env",
			line, strings.Join(unknown.Errors[0].Key(), "."))
	}
	if file.Version > 1 {
		return Config{}, fmt.Errorf("version %d needs a later tiffin-review", file.Version)
	}
	if bad, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := bad.Position()
		return Config{}, fmt.Errorf("line %d: %w", line, err)
	}

	list := func(key string, value any) []string {
		items, isList := value.([]any)
		if value == nil {
			return nil
		} else if !isList {
			items = []any{value}
		}
		scripts := []string{}
		for _, item := range items {
			script, ok := item.(string)
			if !ok && err == nil {
				err = fmt.Errorf("%s is %v: give a command in quotes, or a list of them", key, value)
			}
			scripts = append(scripts, script)
		}
		return scripts
	}
	config := Config{list("setup", file.Setup), list("build", file.Build), list("lint", file.Lint), list("test", file.Test), file.Env}
	return config, err
}

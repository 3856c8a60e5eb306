package batch

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/docker/go-units"

	"github.com/tiffin-sandbox/tiffin/core"
)

const maxID = 512

// scalar returns a string or a number as text, and "" for any other value.
func scalar(value any) string {
	switch value := value.(type) {
	case string:
		return value
	case json.Number:
		return value.String()
	}
	return ""
}

func parseID(value any) (string, error) {
	if id := scalar(value); id != "" && len(id) <= maxID {
		return id, nil
	}
	return "", fmt.Errorf("give a number, or a string of up to %d bytes", maxID)
}

func parseCommand(value any) (cmd core.Command, err error) {
	err = errors.New(`give a script such as "make test", or a list of strings such as ["make", "test"]`)
	switch value := value.(type) {
	case string:
		cmd.Script = value
	case []any:
		for _, item := range value {
			arg, ok := item.(string)
			if !ok {
				return cmd, err
			}
			cmd.Args = append(cmd.Args, arg)
		}
	}
	if strings.TrimSpace(cmd.Script) == "" && (len(cmd.Args) == 0 || cmd.Args[0] == "") {
		return cmd, err
	}
	return cmd, nil
}

func parseTimeout(value any) (time.Duration, error) {
	if value == nil {
		return 0, nil
	}
	text := scalar(value)
	if seconds, err := strconv.ParseFloat(text, 64); err == nil {
		text = fmt.Sprintf("%fs", seconds)
	}
	if d, err := time.ParseDuration(text); err == nil && d >= time.Millisecond {
		return d, nil
	}
	return 0, errors.New(`give seconds above zero, or a duration such as "5m"`)
}

// parseFiles returns the files in the order of their paths.
func parseFiles(values map[string]json.RawMessage) (files []core.File, err error) {
	for _, name := range sortedKeys(values) {
		if !isFilePath(name) {
			return nil, fmt.Errorf("%.100q is not the path of a file", name)
		}
		var content struct {
			Text       *string `json:"text"`
			Base64     []byte  `json:"base64"`
			Executable bool    `json:"executable"`
		}
		if decode(values[name], &content.Text) != nil {
			content.Text = nil
			err = decode(values[name], &content)
		}
		if err != nil || (content.Text == nil) == (content.Base64 == nil) {
			return nil, fmt.Errorf(
				`%.100q: give a string, or an object with "text" or "base64" and optionally "executable"`, name)
		}
		file := core.File{Path: name, Data: content.Base64}
		if content.Text != nil {
			file.Data = []byte(*content.Text)
		}
		if content.Executable {
			file.Mode = 0o755
		}
		files = append(files, file)
	}
	return files, nil
}

func isFilePath(name string) bool {
	return name != "" && !strings.HasSuffix(name, "/") && !strings.Contains(name, "\x00")
}

// parseCopies takes the host's paths by those in the sandbox, and returns the copies in the
// order of the latter, so that a folder comes before what goes into it.
func parseCopies(sources map[string]string) (copies []Copy, err error) {
	for _, guest := range sortedKeys(sources) {
		if guest == "" || sources[guest] == "" || strings.Contains(guest, "\x00") {
			return nil, fmt.Errorf("%.100q: give %s", guest, forms["copy"])
		}
		copies = append(copies, Copy{Host: sources[guest], Guest: guest})
	}
	return copies, nil
}

// parseResources refuses a limit of zero, which core would take for none given.
func parseResources(values map[string]any) (limits core.Limits, err error) {
	for _, name := range sortedKeys(values) {
		if values[name] == nil {
			continue
		}
		switch text := scalar(values[name]); name {
		case "memory":
			err = field(name, &limits.Memory, parseSize, text)
		case "disk":
			err = field(name, &limits.Disk, parseSize, text)
		case "cpus":
			limits.CPUs, err = strconv.ParseFloat(text, 64)
			if err != nil || limits.CPUs <= 0 {
				err = errors.New("cpus: give a number of cores such as 0.5 or 2")
			}
		case "pids":
			limits.PIDs, err = strconv.Atoi(text)
			if err != nil || limits.PIDs <= 0 {
				err = errors.New("pids: give a whole number above zero")
			}
		default:
			err = fmt.Errorf("%.100q is not one of memory, cpus, pids and disk", name)
		}
		if err != nil {
			break
		}
	}
	return limits, err
}

func parseSize(text string) (int64, error) {
	const absurd = 1 << 60 // A size that overflows may come out above this.
	if n, err := units.RAMInBytes(text); err == nil && n > 0 && n <= absurd {
		return n, nil
	}
	return 0, errors.New(`give a size such as "256M" or "2G"`)
}

func parseEnv(values map[string]any) (map[string]string, error) {
	env := make(map[string]string, len(values))
	for _, name := range sortedKeys(values) {
		switch value := values[name].(type) {
		case string, json.Number:
			env[name] = scalar(value)
		case nil:
		default:
			return nil, fmt.Errorf("%.100q: give a string or a number", name)
		}
	}
	return env, nil
}

func parsePatterns(patterns []string) ([]string, error) {
	bad := func(p string) bool { return p == "" || strings.Contains(p, "\x00") || !doublestar.ValidatePattern(p) }
	if i := slices.IndexFunc(patterns, bad); i >= 0 {
		return nil, fmt.Errorf(`%.100q is not a path or a pattern such as "out/*.json"`, patterns[i])
	}
	return patterns, nil
}

package batch

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/tiffin-sandbox/tiffin/cmd/tiffin/internal/flagnames"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// These end the error for a field that a task or a verifier does not have.
const (
	taskFieldNames = "id, command, timeout, files, copy, image, dockerfile, setup, repo, revision, user, workdir, " +
		"network, resources, env, collect or verifier, and put your own data in metadata"
	verifierFieldNames = "command, timeout, files, copy, env, user, network, collect or reward"
)

// forms says what the fields with a fixed type take.
var forms = map[string]string{
	"files":      `an object such as {"main.py": "print(1)"}`,
	"image":      `a string such as "python:3.13-slim"`,
	"resources":  `an object such as {"memory": "512M", "cpus": 1}`,
	"env":        `an object such as {"SEED": "1"}`,
	"collect":    `a list such as ["report.xml", "out/**"]`,
	"dockerfile": `a path such as "environment/Dockerfile"`,
	"setup":      `a script such as "pip install -e ."`,
	"repo":       `the path of a folder`,
	"revision":   `a commit, a tag or a branch, as a string`,
	"copy":       `paths in the sandbox and the host's paths to copy there, such as {"/data": "data/7"}`,
	"user":       `a string such as "nobody" or "1000:1000"`,
	"workdir":    `a path such as "/app"`,
	"reward":     `the path of the file that gets the reward`,
}

// explainJSON rewrites an error of encoding/json's for the author of a task.
func explainJSON(err error, fieldNames string) error {
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		name, _, _ := strings.Cut(mismatch.Field, ".")
		return fmt.Errorf("%s: give %s", name, forms[name])
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("it is not JSON: %w, at byte %d", err, syntax.Offset)
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the object does not end: put each task on one line (`jq -c .` does)")
	}
	if name, ok := strings.CutPrefix(err.Error(), "json: unknown field "); ok {
		return fmt.Errorf("%.100s is not a field: use %s", name, fieldNames)
	}
	return err
}

// taskFields maps the fields that core's errors name to those of a task.
var taskFields = map[string]string{
	"Spec.Image":         "image",
	"Spec.Env":           "env",
	"Spec.Limits.Memory": "resources.memory",
	"Spec.Limits.CPUs":   "resources.cpus",
	"Spec.Limits.PIDs":   "resources.pids",
	"Spec.Limits.Disk":   "resources.disk",
	"Spec.User":          "user",
	"Spec.Workdir":       "workdir",
	"Command.User":       "user",
	"Command.Script":     "command",
	"Command.Args":       "command",
}

// explain returns the message of an error of core's, with each field named as the task has
// it, or else by its flag.
func (t *Task) explain(err error) string {
	return fault.Reword(err, func(field string) string {
		switch list := withoutIndex(field); {
		case t.own.setup != "" && (list == "Spec.Setup" || list == "Spec.SetupFiles"):
			return "setup"
		case t.own.repo != "" && list == "Spec.Repo":
			return "repo"
		default:
			return cmp.Or(taskFields[list], flagnames.Of(field))
		}
	})
}

// withoutIndex returns "Spec.Mounts" for "Spec.Mounts[1].Target".
func withoutIndex(field string) string {
	list, _, _ := strings.Cut(field, "[")
	return list
}

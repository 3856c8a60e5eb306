package batch

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/tiffin-sandbox/tiffin/core"
)

// A LineError is a line that is no task.
type LineError struct {
	Line int // from 1
	Err  error
}

// ReadTasks reads JSON Lines. Its error is only r's: a bad line spoils no other.
func ReadTasks(r io.Reader, defaults Defaults) (tasks []*Task, bad []LineError, err error) {
	taken := make(map[string]int)
	err = readLines(r, func(l line) error {
		task, err := parseTask(l.text, defaults)
		if err == nil && taken[task.id] != 0 {
			err = fmt.Errorf("line %d has the id %q already: give each task its own", taken[task.id], task.id)
		}
		if err != nil {
			bad = append(bad, LineError{l.number, err})
			return nil
		}
		task.line, taken[task.id] = l.number, l.number
		tasks = append(tasks, task)
		return nil
	})
	return tasks, bad, err
}

// An entry is a task as its line has it. A null is the same as no field.
type entry struct {
	ID        any                        `json:"id"`
	Command   any                        `json:"command"`
	Files     map[string]json.RawMessage `json:"files"`
	Timeout   any                        `json:"timeout"`
	Image     string                     `json:"image"`
	Resources map[string]any             `json:"resources"`
	Env       map[string]any             `json:"env"`
	Collect   []string                   `json:"collect"`
	Metadata  json.RawMessage            `json:"metadata"`

	Dockerfile string            `json:"dockerfile"`
	Setup      string            `json:"setup"`
	Repo       string            `json:"repo"`
	Revision   string            `json:"revision"`
	Copy       map[string]string `json:"copy"`
	User       string            `json:"user"`
	Workdir    string            `json:"workdir"`
	Network    json.RawMessage   `json:"network"`
	Verifier   json.RawMessage   `json:"verifier"`

	id      string
	env     map[string]string
	limits  core.Limits
	network *core.Network
}

// A verifierEntry is a verifier as its line has it.
type verifierEntry struct {
	Command any                        `json:"command"`
	Timeout any                        `json:"timeout"`
	Files   map[string]json.RawMessage `json:"files"`
	Copy    map[string]string          `json:"copy"`
	Env     map[string]any             `json:"env"`
	User    string                     `json:"user"`
	Network json.RawMessage            `json:"network"`
	Collect []string                   `json:"collect"`
	Reward  string                     `json:"reward"`
}

func parseTask(text []byte, defaults Defaults) (*Task, error) {
	if !utf8.Valid(text) {
		return nil, errors.New("it is not UTF-8: save the file in that encoding")
	}
	if text[0] != '{' {
		return nil, errors.New("it is not a JSON object: put one task on each line (`jq -c '.[]'` converts an array)")
	}
	var e entry
	if err := decode(text, &e); err != nil {
		return nil, explainJSON(err, taskFieldNames)
	}

	own := ownSources{repo: e.Repo, revision: e.Revision, dockerfile: e.Dockerfile, setup: e.Setup}
	task := &Task{own: own, metadata: e.Metadata}
	err := cmp.Or(
		field("id", &e.id, parseID, e.ID),
		field("command", &task.command, parseCommand, e.Command),
		field("timeout", &task.command.Timeout, parseTimeout, e.Timeout),
		field("files", &task.files, parseFiles, e.Files),
		field("resources", &e.limits, parseResources, e.Resources),
		field("env", &e.env, parseEnv, e.Env),
		field("collect", &task.collect, parsePatterns, e.Collect),
		field("copy", &task.own.copies, parseCopies, e.Copy),
		field("network", &e.network, defaults.parseNetwork, e.Network),
		field("verifier", &task.verifier, defaults.parseVerifier, e.Verifier),
	)
	if err != nil {
		return nil, err
	}
	task.id, task.spec = e.id, defaults.specFor(&e)
	task.copies = slices.Concat(defaults.Copies, task.own.copies)
	if e.Image != "" && e.Dockerfile != "" {
		return nil, errors.New("give an image or a dockerfile, not both")
	}
	if e.Revision != "" && task.spec.Repo == "" {
		return nil, errors.New("revision: give the task a repo, or the batch --repo")
	}
	task.command.Timeout = cmp.Or(task.command.Timeout, defaults.Timeout)
	checked := task.spec
	if e.Repo != "" {
		checked.Repo = "." // Freeze finds the real one, whose path begins elsewhere.
	}
	if err := checked.Validate(); err != nil {
		return nil, errors.New(task.explain(err))
	}
	task.digest = task.fingerprint()
	return task, nil
}

// parseVerifier returns nil for none.
func (d Defaults) parseVerifier(text json.RawMessage) (*verifier, error) {
	if isAbsent(text) {
		return nil, nil
	}
	if text[0] != '{' {
		return nil, errors.New(`give an object such as {"command": "pytest", "copy": {"tests": "hidden/tests"}}`)
	}
	var e verifierEntry
	if err := decode(text, &e); err != nil {
		return nil, explainJSON(err, verifierFieldNames)
	}
	v := &verifier{reward: e.Reward}
	err := cmp.Or(
		field("command", &v.command, parseCommand, e.Command),
		field("timeout", &v.command.Timeout, parseTimeout, e.Timeout),
		field("env", &v.command.Env, parseEnv, e.Env),
		field("files", &v.files, parseFiles, e.Files),
		field("copy", &v.copies, parseCopies, e.Copy),
		field("network", &v.network, d.parseNetwork, e.Network),
		field("collect", &v.collect, parsePatterns, e.Collect),
	)
	if err != nil {
		return nil, err
	}
	v.command.User, v.command.Timeout = e.User, cmp.Or(v.command.Timeout, d.Timeout)
	if e.Reward != "" && !isFilePath(e.Reward) {
		return nil, fmt.Errorf("reward: %.100q is not the path of a file", e.Reward)
	}
	// A fault in these would otherwise show only after the agent's work.
	if err := (core.Spec{User: e.User, Env: v.command.Env}).Validate(); err != nil {
		return nil, errors.New(new(Task).explain(err))
	}
	return v, nil
}

func isAbsent(text json.RawMessage) bool { return len(text) == 0 || string(text) == "null" }

// field stores what parse makes of a value, or names the field in its error.
func field[In, Out any](name string, target *Out, parse func(In) (Out, error), value In) (err error) {
	if *target, err = parse(value); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// decode reads exactly one value. It refuses unknown fields, so that a misspelt
// limit is never ignored, and keeps numbers as they were written.
func decode(text []byte, v any) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	decoder.UseNumber()
	if err := decoder.Decode(v); err != nil {
		return err
	}
	if decoder.InputOffset() < int64(len(text)) {
		return errors.New("there is more after the task: put one on each line, with no comma")
	}
	return nil
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

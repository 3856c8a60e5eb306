package batch

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"time"

	"github.com/tiffin-sandbox/tiffin/core"
)

// taskLabel is the label that holds the id of a sandbox's task.
const taskLabel = "batch.task"

// A Copy is a host's file or folder that every sandbox gets.
type Copy struct {
	Host, Guest string
}

// Defaults are what all tasks share, unless one has its own.
type Defaults struct {
	Spec    core.Spec
	Copies  []Copy
	Timeout time.Duration
}

// A Task is a command, and the sandbox to run it in.
type Task struct {
	id       string
	spec     core.Spec
	copies   []Copy
	files    []core.File
	command  core.Command
	collect  []string
	metadata json.RawMessage
	digest   string
}

// specFor returns the sandbox of the task that e describes.
func (d Defaults) specFor(e *entry) core.Spec {
	spec := d.Spec
	spec.Ephemeral = true
	spec.Image = cmp.Or(e.Image, spec.Image)
	spec.Env = merged(spec.Env, e.env)
	spec.Labels = merged(spec.Labels, map[string]string{taskLabel: e.id})
	spec.Limits = core.Limits{
		Memory: cmp.Or(e.limits.Memory, spec.Limits.Memory),
		CPUs:   cmp.Or(e.limits.CPUs, spec.Limits.CPUs),
		PIDs:   cmp.Or(e.limits.PIDs, spec.Limits.PIDs),
		Disk:   cmp.Or(e.limits.Disk, spec.Limits.Disk),
	}
	return spec
}

func merged(base, own map[string]string) map[string]string {
	all := make(map[string]string, len(base)+len(own))
	maps.Copy(all, base)
	maps.Copy(all, own)
	return all
}

// fingerprint identifies all that shapes the task's result, however its line was
// spelt. Results files store it, so a new part may count only when it is set.
func (t *Task) fingerprint() string {
	hash := sha256.New()
	add := func(name string, values ...string) {
		if cmp.Or(values...) != "" {
			fmt.Fprintf(hash, "%s %q\n", name, values)
		}
	}
	spec, limits := t.spec, t.spec.Limits
	add("script", t.command.Script)
	add("args", t.command.Args...)
	add("timeout", t.command.Timeout.String())
	add("collect", t.collect...)
	add("metadata", canonical(t.metadata))
	for _, file := range t.files {
		add("file", file.Path, string(file.Data), fmt.Sprint(uint32(file.Mode)))
	}
	for _, name := range sortedKeys(spec.Env) {
		add("env", name, spec.Env[name])
	}
	add("image", spec.Image, fmt.Sprint(spec.Toolchains), spec.Setup, spec.Repo)
	if spec.History != 0 { // The keys of results from before there was a history stay as they were.
		add("history", fmt.Sprint(spec.History))
	}
	add("process", spec.Workdir, spec.User)
	add("entrypoint", spec.Entrypoint...)
	add("limits", fmt.Sprint(limits.Memory, limits.CPUs, limits.PIDs, limits.Disk))
	add("public", fmt.Sprint(spec.Network.Public))
	add("allow", spec.Network.Allow...)
	add("deny", spec.Network.Deny...)
	for _, secret := range spec.Secrets {
		add("secret", append([]string{secret.Name}, secret.Hosts...)...)
	}
	for _, mount := range spec.Mounts {
		add("mount", mount.Source, mount.Volume, mount.Target, fmt.Sprint(mount.Writable))
	}
	for _, c := range t.copies {
		add("copy", c.Host, c.Guest)
	}
	return fmt.Sprintf("%x", hash.Sum(nil)[:16])
}

// canonical returns valid JSON with its keys sorted and no white space.
func canonical(raw json.RawMessage) string {
	var value any
	if decode(raw, &value) != nil || value == nil {
		return ""
	}
	text, _ := json.Marshal(value) // The value came from JSON.
	return string(text)
}

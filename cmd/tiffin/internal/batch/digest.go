package batch

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"hash"

	"github.com/tiffin-sandbox/tiffin/core"
)

// A digester hashes named lists of texts. Results files store such hashes, so a part that
// is empty counts for nothing, and a new part may count only when it is set.
type digester struct {
	hash hash.Hash
}

func newDigester() digester { return digester{sha256.New()} }

func (d digester) add(name string, values ...string) {
	if cmp.Or(values...) != "" {
		fmt.Fprintf(d.hash, "%s %q\n", name, values)
	}
}

func (d digester) sum() string { return fmt.Sprintf("%x", d.hash.Sum(nil)[:16]) }

// fingerprint identifies all in the line and the flags that shapes the task's result, however
// that was spelt. What the host's files hold is in [Task.inputs].
func (t *Task) fingerprint() string {
	d, spec, limits := newDigester(), t.spec, t.spec.Limits
	d.addCommand(t.command)
	d.add("collect", t.collect...)
	d.add("metadata", canonical(t.metadata))
	d.addFiles(t.files)
	d.addEnv(spec.Env)
	d.add("image", spec.Image, fmt.Sprint(spec.Toolchains), spec.Setup, spec.Repo)
	if spec.History != 0 {
		d.add("history", fmt.Sprint(spec.History))
	}
	d.add("process", spec.Workdir, spec.User)
	d.add("entrypoint", spec.Entrypoint...)
	d.add("limits", fmt.Sprint(limits.Memory, limits.CPUs, limits.PIDs, limits.Disk))
	d.addNetwork(spec.Network)
	for _, secret := range spec.Secrets {
		d.add("secret", append([]string{secret.Name}, secret.Hosts...)...)
	}
	for _, mount := range spec.Mounts {
		d.add("mount", mount.Source, mount.Volume, mount.Target, fmt.Sprint(mount.Writable))
	}
	d.addCopies(t.copies)
	d.add("own", t.own.repo, t.own.revision, t.own.dockerfile, t.own.setup)
	if v := t.verifier; v != nil {
		d.add("verifier", "follows")
		d.addCommand(v.command)
		d.add("process", v.command.User, v.reward)
		d.add("collect", v.collect...)
		d.addFiles(v.files)
		d.addEnv(v.command.Env)
		d.addCopies(v.copies)
		if v.network != nil {
			d.addNetwork(*v.network)
		}
	}
	return d.sum()
}

func (d digester) addCommand(command core.Command) {
	d.add("script", command.Script)
	d.add("args", command.Args...)
	d.add("timeout", command.Timeout.String())
}

func (d digester) addFiles(files []core.File) {
	for _, file := range files {
		d.add("file", file.Path, string(file.Data), fmt.Sprint(uint32(file.Mode)))
	}
}

func (d digester) addEnv(env map[string]string) {
	for _, name := range sortedKeys(env) {
		d.add("env", name, env[name])
	}
}

func (d digester) addNetwork(network core.Network) {
	d.add("public", fmt.Sprint(network.Public))
	d.add("allow", network.Allow...)
	d.add("deny", network.Deny...)
}

func (d digester) addCopies(copies []Copy) {
	for _, c := range copies {
		d.add("copy", c.Host, c.Guest)
	}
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

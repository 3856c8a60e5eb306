// Package flagnames words core's errors for someone who typed flags.
package flagnames

import (
	"strings"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// flags maps the fields that core's errors name to the flags that set them.
var flags = map[string]string{
	"Options.Backend":      "--backend",
	"Spec.Image":           "--image",
	"Spec.Toolchains":      "--toolchains",
	"Spec.Setup":           "--setup",
	"Spec.SetupFiles":      "--setup-file",
	"Options.Tag":          "--tag",
	"Spec.Repo":            "--repo",
	"Spec.History":         "--history",
	"ApplyOptions.Dir":     "--to",
	"ApplyOptions.Paths":   "PATH",
	"Spec.Mounts":          "--mount",
	"Spec.Workdir":         "--workdir",
	"Spec.User":            "--user",
	"Spec.Env":             "--env",
	"Spec.Entrypoint":      "--entrypoint",
	"Spec.Labels":          "--label",
	"Spec.Network.Allow":   "--allow",
	"Spec.Network.Deny":    "--deny",
	"Spec.Network":         "--net",
	"Spec.Secrets":         "--secret",
	"Spec.Limits.Memory":   "--memory",
	"Spec.Limits.CPUs":     "--cpus",
	"Spec.Limits.PIDs":     "--pids",
	"Spec.Limits.Disk":     "--disk",
	"Spec.Name":            "--name",
	"Spec.Keep":            "--keep",
	"Spec.OnExpiry":        "--on-expiry",
	"ForkOptions.Name":     "--name",
	"Spec.TTL":             "--ttl",
	"Spec.IdleTimeout":     "--idle-timeout",
	"Network.Allow":        "--allow",
	"Network.Deny":         "--deny",
	"Command.Args":         "the command",
	"Command.Dir":          "--workdir",
	"Command.Env":          "--env",
	"Command.User":         "--user",
	"Command.Timeout":      "--timeout",
	"CopyOptions.MaxBytes": "--max-size",
}

// Of returns the flag that sets a field, such as "--mount" for "Spec.Mounts[1].Target".
// It returns "" for a field that no flag sets.
func Of(field string) string {
	list, _, _ := strings.Cut(field, "[")
	return flags[list]
}

// Message returns err's message with a flag in place of each field.
func Message(err error) string { return fault.Reword(err, Of) }

package rpc

import "strings"

// apiRoots holds, for each of core's types that a request fills in, the field of the
// request that stands for it. It is empty where the request itself does.
var apiRoots = map[string]string{
	"Spec":          "",
	"ForkOptions":   "",
	"ApplyOptions":  "",
	"Cell":          "",
	"ContextSpec":   "",
	"GlobOptions":   "",
	"SearchOptions": "",
	"Command":       "command",
	"Network":       "network",
}

// apiNames holds the API's name for each field of core's that a client can set. A key
// is a field's name after that of its parent.
var apiNames = map[string]string{
	"Spec.Image":       "image",
	"Spec.Toolchains":  "toolchains",
	"Spec.Setup":       "setup",
	"Spec.SetupFiles":  "setup_files",
	"Spec.Repo":        "repo",
	"Spec.History":     "history",
	"Spec.Mounts":      "mounts",
	"Spec.Workdir":     "workdir",
	"Spec.User":        "user",
	"Spec.Env":         "env",
	"Spec.Entrypoint":  "entrypoint",
	"Spec.Labels":      "labels",
	"Spec.Network":     "network",
	"Spec.Secrets":     "secrets",
	"Spec.Limits":      "limits",
	"Spec.Name":        "name",
	"Spec.Keep":        "keep",
	"Spec.OnExpiry":    "on_expiry",
	"Spec.TTL":         "ttl",
	"Spec.IdleTimeout": "idle_timeout",

	"ApplyOptions.Dir":   "dir",
	"ApplyOptions.Paths": "paths",

	"Mounts.Source":   "host_path",
	"Mounts.Volume":   "volume",
	"Mounts.Target":   "target",
	"Mounts.Writable": "writable",

	"Network.Public": "public",
	"Network.Allow":  "allow",
	"Network.Deny":   "deny",

	"Secrets.Name":  "name",
	"Secrets.Hosts": "hosts",

	"Limits.Memory": "memory_bytes",
	"Limits.CPUs":   "cpus",
	"Limits.PIDs":   "pids",
	"Limits.Disk":   "disk_bytes",

	"ForkOptions.Name":   "name",
	"ForkOptions.Labels": "labels",
	"ForkOptions.TTL":    "ttl",

	"Command.Args":          "args",
	"Command.Script":        "script",
	"Command.Session":       "session",
	"Command.ID":            "id",
	"Command.Dir":           "dir",
	"Command.Env":           "env",
	"Command.User":          "user",
	"Command.Timeout":       "timeout",
	"Command.Stdin":         "stdin",
	"Command.OpenStdin":     "open_stdin",
	"Command.CombineOutput": "combine_output",
	"Command.Terminal":      "terminal",

	"Terminal.Cols": "cols",
	"Terminal.Rows": "rows",

	"Cell.Code":     "code",
	"Cell.Language": "language",
	"Cell.Context":  "context",
	"Cell.Env":      "env",
	"Cell.Timeout":  "timeout",

	"ContextSpec.Name":     "name",
	"ContextSpec.Language": "language",
	"ContextSpec.Dir":      "dir",
	"ContextSpec.Env":      "env",
	"ContextSpec.User":     "user",

	"GlobOptions.Dir":   "path",
	"GlobOptions.Limit": "limit",

	"SearchOptions.Path":       "path",
	"SearchOptions.Include":    "include",
	"SearchOptions.Literal":    "literal",
	"SearchOptions.IgnoreCase": "ignore_case",
	"SearchOptions.Limit":      "limit",
}

// apiPath returns the path in a request of one of core's fields: "mounts[1].host_path"
// for "Spec.Mounts[1].Source". For a field that no client can set, it returns the path
// of the nearest one around it that a client can, or "".
func apiPath(field string) string {
	segments := strings.Split(field, ".")
	parent := segments[0]
	path, isRoot := apiRoots[parent]
	if !isRoot {
		return ""
	}
	for _, segment := range segments[1:] {
		name, _, _ := strings.Cut(segment, "[")
		apiName, known := apiNames[parent+"."+name]
		if !known {
			break
		}
		index := strings.TrimPrefix(segment, name)
		path += "." + apiName + index
		parent = name
	}
	return strings.TrimPrefix(path, ".")
}

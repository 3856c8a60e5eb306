package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"github.com/tiffin-sandbox/tiffin/cmd/tiffin/internal/terminal"
	"github.com/tiffin-sandbox/tiffin/cmd/tiffin/internal/transfer"
	"github.com/tiffin-sandbox/tiffin/core"
)

// processFlags say where, as whom and with what variables commands run. They
// suit a new sandbox and a command in an existing one alike.
type processFlags struct {
	env           map[string]string
	workdir, user string
}

func (f *processFlags) register(flags *pflag.FlagSet) {
	flags.FuncP("env", "e", "set a variable as `NAME=VALUE`, or pass the host's NAME on (repeatable)",
		putIn(&f.env, parseEnv))
	flags.StringVarP(&f.workdir, "workdir", "w", "", "run in the folder `DIR`")
	flags.StringVarP(&f.user, "user", "u", "", "run as `USER[:GROUP]`, by name or number")
}

// apply returns cmd with the flags' settings.
func (f *processFlags) apply(cmd core.Command) core.Command {
	cmd.Env, cmd.Dir, cmd.User = f.env, f.workdir, f.user
	return cmd
}

// sandboxFlags describe a new sandbox. Every command that makes one registers
// them, calls validate among its checks of the arguments, and then creates specWithCopies.
type sandboxFlags struct {
	processFlags
	base      core.Spec // without what processFlags hold
	copies    []copyPair
	badSecret error
	own       *pflag.FlagSet // the flags that make no sense for an existing sandbox
}

func (f *sandboxFlags) register(flags *pflag.FlagSet) {
	own, spec := pflag.NewFlagSet("sandbox", pflag.ContinueOnError), &f.base
	own.StringVar(&spec.Name, "name", "",
		"call it `NAME`, which works wherever an id does, and keep it until it is killed")
	own.StringVar(&spec.Image, "image", "",
		"start from `IMAGE`, such as python:3.13-slim, archive:PATH, host or dir:PATH (default: the backend's)")
	own.BoolVar(&spec.Toolchains, "toolchains", false,
		"add the compilers and interpreters in your home to the host image")
	own.StringVar(&spec.Setup, "setup", "", "prepare the image with the shell `SCRIPT`, once: the result is cached")
	own.StringArrayVar(&spec.SetupFiles, "setup-file", nil,
		"show --setup the file, folder or glob `PATH`, and run it again when that changes (repeatable)")
	own.StringVar(&spec.Repo, "repo", "",
		"copy what git does not ignore of `DIR` to the working directory, as a repository, for apply")
	own.Func("history", "give that repository HEAD's history and tags, or with =`N` its last N commits",
		into(&spec.History, parseHistory))
	own.Lookup("history").NoOptDefVal = "all"
	own.Func("copy", "copy a file or folder in, as `HOST:GUEST` (repeatable)", appendTo(&f.copies, parseCopy))
	own.Func("mount", "show a host path as `HOST:GUEST[:rw]`, read-only unless said (repeatable)",
		appendTo(&spec.Mounts, parseMount))
	own.Func("volume", "mount a volume, made if missing, as `NAME:GUEST[:ro]` (repeatable)",
		appendTo(&spec.Mounts, parseVolume))
	own.Func("entrypoint", "start the shell `SCRIPT` in the background", into(&spec.Entrypoint, parseEntrypoint))
	own.Func("memory", "limit memory to `SIZE`, such as 256M (default 2G)", into(&spec.Limits.Memory, parseSize))
	own.Func("cpus", "limit CPU time to `N` cores, such as 0.5", into(&spec.Limits.CPUs, parseCPUs))
	own.Func("pids", "limit processes and threads to `N` (default 1024)", into(&spec.Limits.PIDs, parseCount))
	own.Func("disk", "limit what is written to `SIZE` (default 10G)", into(&spec.Limits.Disk, parseSize))
	own.Func("ttl", "end the sandbox after `DURATION`, or with none keep it running (default: stop it when idle)",
		into(&spec.TTL, parseTTL))
	own.Func("on-expiry", "when --ttl runs out, take this `ACTION`: end, stop or pause (default end)",
		into(&spec.OnExpiry, parseOnExpiry))
	own.Func("idle-timeout", "stop the sandbox once it has been idle for `DURATION` (default 15m, with no --ttl)",
		into(&spec.IdleTimeout, parseDuration))
	own.Func("keep", "end it once it has been stopped for `DURATION`, or forever (default 7d, with no --name)",
		into(&spec.Keep, parseKeep))
	own.Func("label", "label the sandbox with `KEY=VALUE` (repeatable)", putIn(&spec.Labels, parseLabel))
	registerNetwork(own, &spec.Network)
	own.Func("secret", "let the sandbox use, and not see, the variable in `NAME@HOST` (repeatable)",
		appendSecret(&spec.Secrets, &f.badSecret))
	f.own = own
	f.processFlags.register(flags)
	flags.AddFlagSet(own)
}

// spec returns the sandbox that the flags describe, but for its copies.
func (f *sandboxFlags) spec() core.Spec {
	spec := f.base
	spec.Env, spec.Workdir, spec.User = f.env, f.workdir, f.user
	return spec
}

// validate finds bad input before a backend is opened, which may be slow.
func (f *sandboxFlags) validate() error { return cmp.Or(f.badSecret, f.spec().Validate()) }

// given returns the names of the flags that were given and only a new sandbox could honour.
func (f *sandboxFlags) given() []string {
	var names []string
	f.own.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed {
			names = append(names, flag.Name)
		}
	})
	return names
}

// describesMoreThanName reports whether any flag but --name says what the sandbox is like.
func (f *sandboxFlags) describesMoreThanName() bool {
	return f.user != "" || slices.ContainsFunc(f.given(), func(name string) bool { return name != "name" })
}

// refuse is an error if a flag was given that only a new sandbox could honour.
func (f *sandboxFlags) refuse() error {
	if names := f.given(); len(names) > 0 {
		return fmt.Errorf("--%s describes a new sandbox: leave out the flag or the id", names[0])
	}
	return nil
}

// specWithCopies returns the whole sandbox that f describes. Nobody sees one that has
// only a part of its copies.
func (a *app) specWithCopies(f *sandboxFlags) core.Spec {
	spec := f.spec()
	if len(f.copies) == 0 {
		return spec
	}
	spec.Prepare = func(ctx context.Context, files *core.Files) error {
		for _, pair := range f.copies {
			result, err := transfer.Place(ctx, files, pair.host, pair.guest)
			if err != nil {
				return fmt.Errorf("--copy: %w", err)
			}
			a.noteRefused(pair.host, result.Refused, refusedIn)
		}
		return nil
	}
	return spec
}

// attachFlags say how a command is joined to this process.
type attachFlags struct {
	terminal.Options
	timeout time.Duration
}

func (f *attachFlags) register(flags *pflag.FlagSet) {
	flags.BoolVarP(&f.Input, "interactive", "i", false, "pass standard input on (default: the input is empty)")
	flags.BoolVarP(&f.Terminal, "tty", "t", false, "give the command a terminal")
	f.registerTimeout(flags)
}

func (f *attachFlags) registerTimeout(flags *pflag.FlagSet) {
	flags.Func("timeout", "kill the command and all it started after `DURATION`, such as 30s",
		into(&f.timeout, parseDuration))
}

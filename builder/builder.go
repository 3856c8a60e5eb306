// Package builder builds Dockerfiles with no daemon and no root. Each step runs in a sandbox
// and is cached, and the result is a snapshot that any backend starts from.
package builder

import (
	"context"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/build/dockerfile"
	"github.com/tiffin-sandbox/tiffin/internal/build/steps"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// Options adjust [Build].
type Options struct {
	// Tag names the result, in place of any snapshot that has the name. It is lower-case
	// letters and digits, with ".", "_" or "-" between.
	Tag string
	// File is the path of the Dockerfile. The default is the one in the folder.
	File string
	// Text, if not empty, is the Dockerfile itself.
	Text string
	// Target is the stage to build. The default is the last.
	Target string
	// Args are the values of ARG instructions. They are no place for secrets.
	Args map[string]string
	// NoCache runs every step again.
	NoCache bool

	// Network is where steps may connect, beside the package registries.
	Network core.Network
	// Limits and Tenant are those of each step's sandbox.
	Limits core.Limits
	Tenant core.Tenant

	// Log, if not nil, is given the progress and the steps' output, a line at a time and
	// safe to print.
	Log func(line string)
}

// Build builds a Dockerfile whose context is the folder dir. An error names the line, and
// quotes the output of a command that failed.
func Build(ctx context.Context, client *core.Client, dir string, opts Options) (core.Snapshot, error) {
	if err := (core.SnapshotOptions{Name: opts.Tag}).Validate(); err != nil {
		return core.Snapshot{}, fault.InField("Options.Tag", err)
	}
	b := &steps.Builder{
		Client: client, Network: opts.Network, Limits: opts.Limits, Tenant: opts.Tenant,
		NoCache: opts.NoCache, Log: opts.Log,
	}
	if b.Log == nil {
		b.Log = func(string) {}
	}
	request := dockerfile.Request{Dir: dir, File: opts.File, Text: opts.Text, Target: opts.Target, Args: opts.Args}
	state, err := dockerfile.Build(ctx, b, request)
	if err != nil {
		return core.Snapshot{}, err
	}
	return b.Save(ctx, state, opts.Tag)
}

package control

import (
	"context"
	"log/slog"
)

// RemoteName is the name of the backend that is a client of a server.
const RemoteName = "remote"

// A Remote is an adapter that has no driver, since a server runs its sandboxes.
type Remote interface {
	OpenControl(ctx context.Context, opts RemoteOptions) (Control, error)
}

// RemoteOptions are those of a client's options that a Remote can honour.
type RemoteOptions struct {
	ManualKeepAlive bool
	Logger          *slog.Logger
}

// DefaultRemote takes its server from the environment. It is nil unless the program
// imports adapters/remote.
var DefaultRemote Remote

// Of, HandleOf and FilesOf return what a *core.Client, a *core.Sandbox and a *core.Files
// delegate to. Package core sets them, so that a server can reach what users do not need.
var (
	Of       func(client any) Control
	HandleOf func(sandbox any) Sandbox
	FilesOf  func(files any) Files
)

package remotes

import (
	"strings"

	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/lists"
	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// A tenant answers in core's types and its own names. These turn those into control's types.

func infoOf(from core.Info) control.Info {
	info := control.Info{
		ID: from.ID, Name: from.Name, Backend: from.Backend, Image: driver.ParseImage(from.Image),
		Paused: from.State == core.Paused, Stopped: from.State == core.Stopped,
		Workdir: from.Workdir, User: from.User, Labels: from.Labels, Mounts: from.Mounts,
		RepoDir: from.RepoDir,
		Network: control.Network(from.Network), NetworkMode: string(from.NetworkMode),
		Secrets:   lists.Map(from.Secrets, func(secret core.Secret) control.Secret { return control.Secret(secret) }),
		Isolation: from.Isolation, Limits: from.Limits, Enforced: from.Enforced,
		CreatedAt: from.CreatedAt, ExpiresAt: from.ExpiresAt, OnExpiry: wire.Expiry(from.OnExpiry),
		AutoRenew: from.AutoRenew, IdleTimeout: from.IdleTimeout,
		LastStop: control.Stop(from.LastStop), KeepUntil: from.KeepUntil, SurvivesCrash: from.SurvivesCrash,
	}
	if source, isClients := strings.CutPrefix(from.RepoSource, onClient); isClients {
		info.RepoSource = source
	}
	if from.Network.IsOpen() && !info.Stopped {
		info.Gateway = control.GatewayServer
	}
	return info
}

func snapshotOf(from core.Snapshot) control.Snapshot {
	return control.Snapshot{
		ID: from.ID, Name: from.Name, Sandbox: from.Sandbox, Backend: from.Backend, CreatedAt: from.CreatedAt,
		Image: driver.ParseImage(from.Image), ImageLayers: from.ImageLayers,
		Layers:  lists.Map(from.Layers, func(layer core.Layer) control.Layer { return control.Layer(layer) }),
		Workdir: from.Workdir, User: from.User, Config: from.Config, GitDir: from.GitDir,
	}
}

// usageOf leaves out the labels, among which are the server's own.
func usageOf(from core.Usage) control.Usage {
	return control.Usage{
		Kind: string(from.Kind), ID: from.ID, Name: from.Name,
		Bytes: from.Bytes, Incomplete: from.Incomplete, Unused: from.Unused,
	}
}

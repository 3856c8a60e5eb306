package core

import (
	"cmp"
	"context"
	"os"

	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// ThisMachine is the Backend that picks one of this machine's, even if $TIFFIN_URL is set.
const ThisMachine = "auto"

func init() {
	control.Of = func(client any) control.Control { return client.(*Client).control }
	control.HandleOf = func(sandbox any) control.Sandbox { return sandbox.(*Sandbox).handle }
	control.FilesOf = func(files any) control.Files { return files.(*Files).files }
}

// remote returns the adapter of the server that the options select, or nil for this machine.
func (o *Options) remote() (control.Remote, error) {
	if o.Adapter != nil {
		remote, _ := o.Adapter.(control.Remote)
		return remote, nil
	}
	name := cmp.Or(o.Backend, os.Getenv("TIFFIN_BACKEND"))
	isSelected := name == control.RemoteName || name == "" && os.Getenv("TIFFIN_URL") != ""
	if !isSelected {
		return nil, nil
	}
	if control.DefaultRemote == nil {
		return nil, &Error{
			Class:  ErrUnavailable,
			Reason: "TIFFIN_URL selects the remote backend, which is not linked into this program",
			Hint:   "import adapters/remote or adapters/all, or set TIFFIN_BACKEND=" + ThisMachine,
		}
	}
	return control.DefaultRemote, nil
}

// checkRemote refuses the options that only a server's operator can set.
func (o *Options) checkRemote() error {
	hasEgress := o.Egress.Lookup != nil || o.Egress.Dial != nil || o.Egress.Proxy != nil || o.Egress.RootCAs != nil
	for _, option := range []struct {
		name  string
		isSet bool
	}{
		{"DefaultTTL", o.DefaultTTL != 0}, {"MaxLifetime", o.MaxLifetime != 0}, {"MaxSetups", o.MaxSetups != 0},
		{"Admit", o.Admit != nil}, {"AdmitWrite", o.AdmitWrite != nil}, {"Egress", hasEgress},
	} {
		if option.isSet {
			return fault.InField("Options."+option.name, fault.WithHint(
				fault.Unsupported.Errorf("with the remote backend, that is up to the server"), "leave it out"))
		}
	}
	return nil
}

// openRemote returns a client of a server.
func openRemote(ctx context.Context, remote control.Remote, opts Options) (control.Control, error) {
	return remote.OpenControl(ctx, control.RemoteOptions{ManualKeepAlive: opts.ManualKeepAlive, Logger: opts.Logger})
}

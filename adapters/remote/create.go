package remote

import (
	"context"
	"fmt"
	"io"

	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/relay"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

func (c *client) Create(ctx context.Context, spec control.Spec) (control.Sandbox, error) {
	if err := checkSpec(spec); err != nil {
		return nil, err
	}
	request := relay.CreateRequest{
		Spec: spec, Env: control.EnvList(spec.Env), Entrypoint: wire.Convert[wire.Text](spec.Entrypoint),
		HasPrepare: spec.Prepare != nil,
	}
	request.Spec.Env, request.Spec.Entrypoint = nil, nil
	// These are this machine's paths, and HostFiles stands for them.
	request.Spec.Repo, request.Spec.History, request.Spec.SetupFiles = "", 0, nil

	call := begin(ctx, c.about(""), relay.Create, request)
	defer call.close()
	created, err := call.finish(func(frame *relay.Frame) error {
		var demand relay.Demand
		if err := decode(frame, &demand); err != nil {
			return err
		}
		answer, err := c.meet(call, spec, demand)
		if err == nil {
			err = call.SendMessage(answer)
		}
		if call.HasFailedToSend() {
			return nil // The server's reply says why it has stopped listening.
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return c.newHandle(created, control.Stop{}, spec.Ephemeral || spec.StopOnClose)
}

// meet does the part of a create that the server has asked for, and returns the answer.
func (c *client) meet(call *call[relay.Handle], spec control.Spec, demand relay.Demand) (answer string, err error) {
	switch files := spec.HostFiles; {
	case demand.Checkout != nil && files.Checkout != nil:
		writeLayer := func(w io.Writer) (err error) {
			answer, err = files.Checkout.WriteLayer(call.ctx, w, *demand.Checkout)
			return err
		}
		if len(demand.Earlier) == 0 {
			err = call.SendBody(writeLayer)
		} else {
			err = call.SendBody(func(w io.Writer) error { return relay.WriteDelta(w, demand.Earlier, writeLayer) })
		}
		return answer, fault.InField("Spec.Repo", err)
	case demand.SetupFiles && files.Setup != nil:
		err = call.SendBody(func(w io.Writer) (err error) {
			answer, err = files.Setup.Pack(w)
			return err
		})
		return answer, fault.InField("Spec.SetupFiles", err)
	case demand.Accept:
		return "", nil
	case demand.Prepare != "" && spec.Prepare != nil:
		return "", spec.Prepare(call.ctx, fileCalls{c.about(demand.Prepare)})
	}
	return "", fault.Protocol.Errorf("the server asked for files that were not offered")
}

// checkSpec refuses what would mean something else on the server's machine.
func checkSpec(spec control.Spec) error {
	if spec.Toolchains {
		return refuse("Spec.Toolchains", "a server cannot use this machine's toolchains", "name an image that has them")
	}
	if spec.Tenant != "" {
		return errTenant("Spec.Tenant")
	}
	for i, mount := range spec.Mounts {
		if mount.Source != "" {
			return refuse(fmt.Sprintf("Spec.Mounts[%d].Source", i),
				"a server cannot mount this machine's files", "copy them, or use a volume")
		}
	}
	for _, secret := range spec.Secrets {
		if secret.Env != "" || secret.File != "" || secret.Value != "" {
			return refuse("Spec.Secrets", "a server uses only its own secrets",
				"give only the name and the hosts of one in its allow.secrets")
		}
	}
	return nil
}

func errTenant(field string) error {
	return refuse(field, "on a server, each key is a tenant", "use a key for each party")
}

func refuse(field, reason, hint string) error {
	return &fault.Error{Class: fault.Unsupported, Field: field, Reason: reason, Hint: hint}
}

package remotes

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/lists"
	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/relay"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// maxCheckoutRecord bounds what a client's description of a checkout adds to a record.
const maxCheckoutRecord = 1 << 20

// onClient starts the recorded source of a checkout that a client has sent. Without it, an
// apply on the server's machine would write to a folder that the client has chosen.
const onClient = "client:"

// commitID matches the id of a commit, or none.
var commitID = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})?$`)

func (s *server) create(c *call, req relay.CreateRequest) (relay.Handle, error) {
	spec, ctx := specOf(req), c.ctx
	if files := req.Spec.HostFiles; files.Checkout != nil || files.Setup != nil {
		if err := c.connectHostFiles(files); err != nil {
			return relay.Handle{}, err
		}
		ctx = control.WithHostFiles(ctx, files)
	}
	if req.HasPrepare {
		spec.Prepare = func(_ context.Context, files *core.Files) error { return s.prepare(c, files) }
	}
	sb, err := c.tenant.Create(ctx, spec)
	if err != nil {
		return relay.Handle{}, err
	}
	handles, err := s.handOver(c, []*core.Sandbox{sb}, spec.Ephemeral, spec.StopOnClose)
	if err != nil {
		return relay.Handle{}, err
	}
	return handles[0], nil
}

// handOver describes new sandboxes to the client, which may be their owner. If it has gone
// meanwhile, nobody knows of them, so they are killed.
func (s *server) handOver(c *call, made []*core.Sandbox, isEphemeral, stopsOnClose bool) ([]relay.Handle, error) {
	err := c.SendMessage(relay.Demand{Accept: true})
	if err == nil {
		err = c.ReceiveMessage(new(string))
	}
	var handles []relay.Handle
	for _, sb := range made {
		switch {
		case err != nil:
			_ = c.tenant.Kill(context.WithoutCancel(c.ctx), sb.ID()) // If this fails, it stops once it is idle.
		case isEphemeral || stopsOnClose:
			s.owners.add(c.ctx, c.tenant, sb.ID(), isEphemeral)
		}
		handles = append(handles, relay.Handle{ID: sb.ID(), Workdir: wire.Text(sb.Workdir())})
	}
	return handles, err
}

// specOf returns a client's Spec as core takes it. The tenant then checks it like any other.
func specOf(req relay.CreateRequest) core.Spec {
	from := req.Spec
	spec := core.Spec{
		Image: from.Image.String(), Toolchains: from.Toolchains, Setup: from.Setup, SetupFiles: from.SetupFiles,
		Repo: from.Repo, History: from.History, Mounts: from.Mounts,
		Workdir: from.Workdir, User: from.User, Name: from.Name, Labels: from.Labels,
		Network: core.Network(from.Network), Limits: from.Limits,
		Secrets: lists.Map(from.Secrets, func(secret control.Secret) core.Secret { return core.Secret(secret) }),
		TTL:     from.TTL, OnExpiry: core.State(from.OnExpiry), IdleTimeout: from.IdleTimeout, Keep: from.Keep,
		Ephemeral: from.Ephemeral, StopOnClose: from.StopOnClose,
		Env: make(map[string]string),
	}
	if len(req.Entrypoint) > 0 {
		spec.Entrypoint = wire.Convert[string](req.Entrypoint)
	}
	for _, entry := range req.Env {
		name, value, _ := strings.Cut(string(entry), "=")
		spec.Env[name] = value
	}
	return spec
}

// connectHostFiles has the files of a create come from the client, if they are needed.
func (c *call) connectHostFiles(files control.HostFiles) error {
	if setup := files.Setup; setup != nil {
		setup.Pack = func(w io.Writer) (string, error) { return c.fetch(relay.Demand{SetupFiles: true}, w, nil) }
	}
	checkout := files.Checkout
	if checkout == nil {
		return nil
	}
	if len(fmt.Sprint(checkout.Dir, checkout.Prefix, checkout.Ignores)) > maxCheckoutRecord {
		return fault.InField("Spec.Repo", fault.Limit.Errorf("its ignore rules are over %d MiB", maxCheckoutRecord>>20))
	}
	checkout.Dir = onClient + checkout.Dir
	if checkout.Fingerprint != "" { // It becomes a name in the state directory.
		checkout.Fingerprint = fmt.Sprintf("%x", sha256.Sum256([]byte(checkout.Fingerprint)))
	}
	checkout.WriteLayer = func(_ context.Context, w io.Writer, site wire.Site) (string, error) {
		return c.fetchCheckout(w, site, new(relay.Earlier))
	}
	checkout.UpdateLayer = func(_ context.Context, w io.Writer, site wire.Site, old *io.SectionReader) (string, error) {
		earlier, err := relay.IndexEarlier(old)
		if err != nil {
			return "", err
		}
		return c.fetchCheckout(w, site, earlier)
	}
	return nil
}

// fetchCheckout writes the layer of the client's checkout to w, and returns its commit.
func (c *call) fetchCheckout(w io.Writer, site wire.Site, earlier *relay.Earlier) (commit string, err error) {
	commit, err = c.fetch(relay.Demand{Checkout: &site, Earlier: earlier.Hashes}, w, earlier)
	if err != nil {
		return "", err
	}
	return commit, checkCommit(commit)
}

func checkCommit(id string) error {
	if !commitID.MatchString(id) {
		return fault.Invalid.Errorf("%.80q is not the id of a commit", id)
	}
	return nil
}

// fetch makes a demand, copies the client's file to w, and returns the answer that follows it.
// If the demand has the hashes of an earlier version, the client sends a delta against that.
func (c *call) fetch(demand relay.Demand, w io.Writer, earlier *relay.Earlier) (answer string, err error) {
	if err := c.SendMessage(demand); err != nil {
		return "", err
	}
	file, body := c.tenant.WithinQuota(c.ctx, w), relay.NewBody(c.Next)
	if len(demand.Earlier) > 0 {
		err = earlier.Apply(file, body)
	} else {
		_, err = io.Copy(file, body)
	}
	if err != nil {
		return "", err
	}
	err = c.ReceiveMessage(&answer)
	return answer, err
}

// prepare lets the client put files in a sandbox that has yet to be listed.
func (s *server) prepare(c *call, files *core.Files) error {
	name := key{tenant: c.tenant.Name(), sandbox: "preparing-" + rand.Text()}
	s.preparing.Store(name, control.FilesOf(files))
	defer s.preparing.Delete(name)
	if err := c.SendMessage(relay.Demand{Prepare: name.sandbox}); err != nil {
		return err
	}
	return c.ReceiveMessage(new(string))
}

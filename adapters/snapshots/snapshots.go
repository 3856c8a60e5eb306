// Package snapshots turns a snapshot into an ordinary OCI image, as a file or in a
// registry. Machines that share no state folder can then start from it: prepare
// once on a laptop, and let a cluster's nodes pull the result.
//
// The image is the snapshot's own image with one layer on top, and with the
// snapshot's own settings. That layer holds the files as they were at
// the snapshot: what was deleted or overwritten before then is not in it.
package snapshots

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/tiffin-sandbox/tiffin/adapters/internal/ocilayout"
	"github.com/tiffin-sandbox/tiffin/adapters/internal/registryauth"
	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// Export writes the snapshot with an id or a name to w, as a tar of an OCI layout
// that `docker load` and "archive:PATH" take too. tag names the image in it; the
// default is "tiffin-snapshot:" and the snapshot's name or id.
func Export(ctx context.Context, client *core.Client, ref, tag string, w io.Writer) error {
	snapshot, err := client.Snapshot(ctx, ref)
	if err != nil {
		return err
	}
	parsed, err := parseTag(cmp.Or(tag, "tiffin-snapshot:"+cmp.Or(snapshot.Name, snapshot.ID)))
	if err != nil {
		return err
	}
	err = withImage(ctx, client, snapshot, func(img v1.Image) error { return ocilayout.Write(ctx, w, img, parsed) })
	if err != nil {
		return fmt.Errorf("export snapshot %s: %w", ref, err)
	}
	return nil
}

// Push sends the snapshot with an id or a name to a registry, with Docker's
// credentials, under a tag such as "registry.example.com/team/app:ready". It
// returns the reference by digest. Layers that the registry has are not sent.
func Push(ctx context.Context, client *core.Client, ref, tag string) (string, error) {
	snapshot, err := client.Snapshot(ctx, ref)
	if err != nil {
		return "", err
	}
	parsed, err := parseTag(tag)
	if err != nil {
		return "", err
	}
	var digest v1.Hash
	err = withImage(ctx, client, snapshot, func(img v1.Image) (err error) {
		digest, err = img.Digest()
		if err != nil {
			return err
		}
		return upload(ctx, parsed, img)
	})
	if err != nil {
		return "", fmt.Errorf("push snapshot %s: %w", ref, cmp.Or(context.Cause(ctx), err))
	}
	return parsed.Digest(digest.String()).Name(), nil
}

// upload sends an image to the registry that its tag names.
func upload(ctx context.Context, tag name.Tag, img v1.Image) error {
	connections := remote.DefaultTransport.(*http.Transport).Clone()
	defer connections.CloseIdleConnections()
	credentials := registryauth.Find(ctx, tag.Context())
	err := remote.Write(tag, img, remote.WithContext(ctx), remote.WithTransport(connections),
		remote.WithAuth(credentials.Authenticator), remote.WithUserAgent("tiffin"))
	return credentials.Explain(explain(tag.RegistryStr(), err))
}

func parseTag(text string) (name.Tag, error) {
	tag, err := name.NewTag(text)
	if err != nil || strings.Contains(text, "@") {
		return tag, fault.Invalid.Errorf("%q is not the name of an image: "+
			"give one such as registry.example.com/team/app:ready", text)
	}
	return tag, nil
}

// explain gives a registry's failure a class and a fix.
func explain(registry string, err error) error {
	refusal, answered := errors.AsType[*transport.Error](err)
	switch {
	case err == nil, fault.Code(err) != "":
		return err
	case answered && (refusal.StatusCode == http.StatusUnauthorized || refusal.StatusCode == http.StatusForbidden):
		return fault.Permission.Errorf("%s refused it: check the name, or run `docker login %[1]s`", registry)
	}
	return fault.Mark(fault.Unavailable, err)
}

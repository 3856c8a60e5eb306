package kubernetes

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	imagename "github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/sync/singleflight"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/shared"
)

const (
	// pinConfigType marks a manifest as a pin, which no runtime takes for an image.
	pinConfigType types.MediaType = "application/vnd.tiffin.pin.v1+json"
	// transferTimeout bounds the upload or the download of a sandbox's files.
	transferTimeout = 30 * time.Minute
	// answerTimeout bounds the wait for a reply to begin. A registry may first move a large blob.
	answerTimeout = 5 * time.Minute
)

// A registry keeps blobs in one repository. A pin is a tagged manifest that lists some, so the
// registry's own garbage collection frees a blob after its last pin has been deleted.
type registry struct {
	ctx         context.Context // ends when the driver closes
	repository  imagename.Repository
	connections *http.Transport
	uploads     singleflight.Group // by digest
	logger      *slog.Logger
}

func newRegistry(ctx context.Context, repository string, logger *slog.Logger) (*registry, error) {
	// A name with no host would mean Docker Hub, where a new repository is public.
	parsed, err := imagename.NewRepository(repository, imagename.StrictValidation)
	if err != nil {
		return nil, fault.Invalid.Errorf("%sREGISTRY: %q is not a repository such as registry.example.com/team/tiffin",
			variablePrefix, repository)
	}
	connections := remote.DefaultTransport.(*http.Transport).Clone()
	connections.ResponseHeaderTimeout = answerTimeout
	return &registry{ctx: ctx, repository: parsed, connections: connections, logger: logger}, nil
}

func (r *registry) close() { r.connections.CloseIdleConnections() }

// options has requests use Docker's credentials, which are read each time since they may rotate.
func (r *registry) options(ctx context.Context) []remote.Option {
	return []remote.Option{
		remote.WithContext(ctx), remote.WithTransport(r.connections),
		remote.WithAuthFromKeychain(authn.DefaultKeychain), remote.WithUserAgent("tiffin"),
	}
}

// probe fails unless this client can push to the repository.
func (r *registry) probe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	return r.explain(remote.WriteLayer(r.repository, pinConfig(), r.options(ctx)...))
}

// pinConfig is the configuration of every pin.
func pinConfig() v1.Layer { return static.NewLayer([]byte("{}"), pinConfigType) }

func (r *registry) Pin(blobs []shared.Blob) (pin string, err error) {
	if len(blobs) == 0 {
		return "", nil
	}
	ctx, cancel := context.WithTimeout(r.ctx, transferTimeout)
	defer cancel()
	// While another replica uploads the same blob, the `distribution` registry on a file system
	// can take it for missing, and refuse the manifest.
	const attempts, pause = 4, 250 * time.Millisecond
	for attempt := 1; ; attempt++ {
		pin, err = r.pushPin(ctx, blobs)
		if statusOf(err) != http.StatusBadRequest || attempt == attempts {
			return pin, r.explain(err)
		}
		time.Sleep(pause)
	}
}

func (r *registry) pushPin(ctx context.Context, blobs []shared.Blob) (digest string, err error) {
	pusher, err := remote.NewPusher(r.options(ctx)...)
	if err != nil {
		return "", err
	}
	// The tag is in the manifest too, so that no two pins have one digest.
	tag := "pin-" + strings.ToLower(rand.Text())
	manifest := v1.Manifest{
		SchemaVersion: 2, MediaType: types.OCIManifestSchema1, Annotations: map[string]string{keyAnnotation: tag},
	}
	if manifest.Config, err = r.upload(ctx, pusher, pinConfig(), true); err != nil {
		return "", err
	}
	for _, blob := range blobs {
		described, err := r.upload(ctx, pusher, blobLayer{blob, types.OCIUncompressedLayer}, blob.Open != nil)
		if err != nil {
			return "", err
		}
		manifest.Layers = append(manifest.Layers, described)
	}
	raw, err := json.Marshal(manifest)
	if err != nil {
		return "", err
	}
	hash, _, err := v1.SHA256(bytes.NewReader(raw))
	if err != nil {
		return "", err
	}
	return hash.String(), pusher.Put(ctx, r.repository.Tag(tag), pinManifest(raw))
}

// upload describes a blob. If the registry may lack it, it also sees that the registry has it.
func (r *registry) upload(
	ctx context.Context, pusher *remote.Pusher, blob v1.Layer, mayLack bool,
) (v1.Descriptor, error) {
	described, err := partial.Descriptor(blob)
	if err != nil {
		return v1.Descriptor{}, err
	}
	if !mayLack {
		return *described, nil
	}
	// Forks that start together all want the same blobs there.
	_, err, _ = r.uploads.Do(described.Digest.String(), func() (any, error) {
		return nil, pusher.Upload(ctx, r.repository, blob)
	})
	return *described, err
}

func (r *registry) Unpin(pin string) {
	if pin == "" {
		return
	}
	if err := r.deleteManifest(r.ctx, pin); err != nil && r.ctx.Err() == nil {
		r.logger.Warn("cannot delete a manifest, so its layers go on taking room", "digest", pin, "error", err)
	}
}

// deleteManifest deletes a manifest and its tag. One that is gone is no error.
func (r *registry) deleteManifest(ctx context.Context, digest string) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	err := remote.Delete(r.repository.Digest(digest), r.options(ctx)...)
	if statusOf(err) == http.StatusNotFound {
		return nil
	}
	return r.explain(err)
}

func (r *registry) OpenBlob(digest string) (io.ReadCloser, error) {
	ctx, cancel := context.WithTimeout(r.ctx, transferTimeout)
	var content io.ReadCloser
	layer, err := remote.Layer(r.repository.Digest(digest), r.options(ctx)...)
	if err == nil {
		content, err = layer.Compressed() // That is the blob as it is stored.
	}
	if err == nil {
		return download{ReadCloser: content, cancel: cancel}, nil
	}
	cancel()
	if statusOf(err) == http.StatusNotFound {
		return nil, fault.NotFound
	}
	return nil, r.explain(err)
}

// A download is a blob that is being read.
type download struct {
	io.ReadCloser
	cancel context.CancelFunc
}

func (d download) Close() error {
	defer d.cancel()
	return d.ReadCloser.Close()
}

// statusOf returns the status with which a registry refused a request, or zero.
func statusOf(err error) int {
	if refusal, answered := errors.AsType[*transport.Error](err); answered {
		return refusal.StatusCode
	}
	return 0
}

// explain gives a failure of the registry a class and a fix. It returns nil for nil.
func (r *registry) explain(err error) error {
	switch status := statusOf(err); {
	case err == nil, fault.Code(err) != "":
		return err
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return fault.Permission.Errorf("the registry refuses access to %s: "+
			"put credentials that may push and delete there in $DOCKER_CONFIG/config.json", r.repository)
	}
	return fault.Mark(fault.Unavailable, fmt.Errorf("the registry %s: %w", r.repository, err))
}

// A pinManifest is the JSON of a pin.
type pinManifest []byte

func (m pinManifest) RawManifest() ([]byte, error)      { return m, nil }
func (pinManifest) MediaType() (types.MediaType, error) { return types.OCIManifestSchema1, nil }

// A blobLayer is a blob as a layer that is stored with no compression.
type blobLayer struct {
	blob      shared.Blob
	mediaType types.MediaType
}

func (l blobLayer) Digest() (v1.Hash, error)             { return v1.NewHash(l.blob.Digest) }
func (l blobLayer) DiffID() (v1.Hash, error)             { return l.Digest() }
func (l blobLayer) Size() (int64, error)                 { return l.blob.Size, nil }
func (l blobLayer) MediaType() (types.MediaType, error)  { return l.mediaType, nil }
func (l blobLayer) Compressed() (io.ReadCloser, error)   { return l.blob.Open() }
func (l blobLayer) Uncompressed() (io.ReadCloser, error) { return l.blob.Open() }

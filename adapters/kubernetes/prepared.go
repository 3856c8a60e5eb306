package kubernetes

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"

	imagename "github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/tiffin-sandbox/tiffin/adapters/internal/portable"
	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/shared"
)

// This file publishes an image with a snapshot's layers on top, so that each node pulls those
// once. Otherwise a replica would stream them into every pod.

const (
	preparedDir     = "prepared"
	preparedVersion = 1
)

// A preparedImage is the document of such an image.
type preparedImage struct {
	Version int `json:"version"`
	// Layers are the digests of those that it was asked to have, of which it has the first Stacked.
	Layers  []string `json:"layers"`
	Stacked int      `json:"stacked"`
	// Manifests are the digests of the image, and of its forms for each architecture.
	Manifests []string `json:"manifests,omitempty"`
}

func (r *replica) Create(ctx context.Context, spec driver.Spec) (*driver.Machine, error) {
	spec.Image = cmp.Or(spec.Image, defaultImage)
	if ref, err := imagename.ParseReference(spec.Image); err == nil && ref.Context() == r.store.repository {
		return nil, fault.InField("Spec.Image", fault.Permission.Errorf(
			"%s holds the files of every sandbox, so none may start from it", r.store.repository))
	}
	// A container cannot tell its guest which of its layers are changes, so only the baseline goes in.
	layers := driver.Stackable(spec.Layers[:spec.Baseline])
	if !portable.AreWorthAnImage(layers) {
		return r.cluster.Create(ctx, spec)
	}
	base, prepared, err := r.prepare(ctx, cmp.Or(spec.ImageID, spec.Image), layers)
	if err != nil && ctx.Err() == nil {
		// Nodes may have images, or credentials for them, that a replica lacks.
		r.host.Logger.Warn("streaming a snapshot, as it cannot be made an image", "image", spec.Image, "error", err)
	}
	if err != nil || prepared.Stacked == 0 {
		return r.cluster.Create(ctx, spec)
	}

	spec.ImageID = r.store.repository.Digest(prepared.Manifests[0]).Name()
	machine, err := r.cluster.Create(ctx, spec)
	if err != nil {
		return nil, err
	}
	machine.ImageID, machine.Stacked = base.Name(), prepared.Stacked
	return machine, nil
}

// prepare returns what an image's name now means, and that image with layers on top.
func (r *replica) prepare(
	ctx context.Context, image string, layers []driver.Layer,
) (base imagename.Digest, prepared preparedImage, err error) {
	if base, err = r.resolve(ctx, image); err != nil {
		return base, prepared, err
	}
	digests := portable.Digests(layers)
	tag := "prepared-" + shortHash(fmt.Sprintln(r.settings.Namespace, r.settings.Group, base.DigestStr(), digests))
	key := path.Join(preparedDir, tag)
	if prepared, err = r.findPrepared(key); !errors.Is(err, fault.NotFound) {
		return base, prepared, err
	}

	// Of many sandboxes that start at once, one makes the image.
	unlock, err := shared.Lock(ctx, r.store, tag)
	if err != nil {
		return base, prepared, err
	}
	defer unlock()
	if prepared, err = r.findPrepared(key); !errors.Is(err, fault.NotFound) {
		return base, prepared, err
	}
	prepared = preparedImage{Version: preparedVersion, Layers: digests}
	if layers, err = portable.Prefix(layers); err != nil {
		return base, prepared, err
	}
	if portable.AreWorthAnImage(layers) {
		prepared.Stacked = len(layers)
		if prepared.Manifests, err = r.pushPrepared(ctx, base, layers, r.store.repository.Tag(tag)); err != nil {
			return base, prepared, err
		}
	}
	data, err := json.Marshal(prepared)
	if err != nil {
		return base, prepared, err
	}
	return base, prepared, r.store.Put(key, data)
}

// resolve returns a reference to an image by its digest.
func (r *replica) resolve(ctx context.Context, image string) (imagename.Digest, error) {
	ref, err := imagename.ParseReference(image)
	if err != nil {
		return imagename.Digest{}, err
	}
	if byDigest, ok := ref.(imagename.Digest); ok {
		return byDigest, nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	found, err := remote.Head(ref, r.store.options(ctx)...)
	if err != nil {
		return imagename.Digest{}, err
	}
	return ref.Context().Digest(found.Digest.String()), nil
}

func (r *replica) findPrepared(key string) (preparedImage, error) {
	doc, err := r.store.Get(key)
	if err != nil {
		return preparedImage{}, err
	}
	return parsePrepared(doc)
}

func parsePrepared(doc shared.Document) (prepared preparedImage, err error) {
	err = json.Unmarshal(doc.Data, &prepared)
	isWhole := prepared.Stacked == 0 || len(prepared.Manifests) > 0 && prepared.Stacked <= len(prepared.Layers)
	if err != nil || prepared.Version != preparedVersion || !isWhole {
		return prepared, fault.Invalid.Errorf("%s is damaged, or from a later Tiffin", doc.Key)
	}
	return prepared, nil
}

// pushPrepared pushes an image with layers on top, and returns the digests of its manifests.
func (r *replica) pushPrepared(
	ctx context.Context, base imagename.Digest, layers []driver.Layer, tag imagename.Tag,
) ([]string, error) {
	options := r.store.options(ctx)
	found, err := remote.Get(base, options...)
	if err != nil {
		return nil, err
	}
	forms, err := linuxForms(found)
	if err != nil {
		return nil, err
	}
	var index v1.ImageIndex = empty.Index
	for _, form := range forms {
		settings, err := form.ConfigFile()
		if err != nil {
			return nil, err
		}
		stacked, err := withLayers(form, layers, tag)
		if err != nil {
			return nil, err
		}
		described := v1.Descriptor{Platform: settings.Platform()}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: stacked, Descriptor: described})
	}
	if err := remote.WriteIndex(tag, index, options...); err != nil {
		return nil, err
	}
	return manifestDigests(index)
}

// linuxForms returns an image's forms for the architectures that the guest runs on.
func linuxForms(found *remote.Descriptor) ([]v1.Image, error) {
	if !found.MediaType.IsIndex() {
		image, err := found.Image()
		return []v1.Image{image}, err
	}
	index, err := found.ImageIndex()
	if err != nil {
		return nil, err
	}
	return partial.FindImages(index, func(form v1.Descriptor) bool {
		platform := form.Platform
		return platform != nil && platform.OS == "linux" && slices.Contains([]string{"amd64", "arm64"}, platform.Architecture)
	})
}

// withLayers returns an image with layers on top. It is labelled with its tag, so that no
// other group has a manifest with the same digest, and deletes it.
func withLayers(image v1.Image, layers []driver.Layer, tag imagename.Tag) (v1.Image, error) {
	format, err := image.MediaType()
	if err != nil {
		return nil, err
	}
	layerType := types.OCIUncompressedLayer
	if format == types.DockerManifestSchema2 {
		layerType = types.DockerUncompressedLayer
	}
	var additions []mutate.Addendum
	for _, layer := range layers {
		blob := shared.Blob{Digest: layer.Digest, Size: layer.Size, Open: layer.Open}
		history := v1.History{CreatedBy: "tiffin", Comment: tag.TagStr()}
		additions = append(additions, mutate.Addendum{Layer: blobLayer{blob, layerType}, History: history})
	}
	return mutate.Append(image, additions...)
}

// manifestDigests returns the digest of an index, and then those of its images.
func manifestDigests(index v1.ImageIndex) ([]string, error) {
	digest, err := index.Digest()
	if err != nil {
		return nil, err
	}
	listed, err := index.IndexManifest()
	if err != nil {
		return nil, err
	}
	digests := []string{digest.String()}
	for _, form := range listed.Manifests {
		digests = append(digests, form.Digest.String())
	}
	return digests, nil
}

// prunePrepared removes the prepared images whose layers nothing refers to any more.
func (r *replica) prunePrepared(ctx context.Context) error {
	docs, err := r.store.List(preparedDir)
	if err != nil || len(docs) == 0 {
		return err
	}
	held, err := r.host.Layers()
	if err != nil {
		return err
	}
	isGone := func(digest string) bool { return !held[digest] }
	for _, doc := range docs {
		prepared, err := parsePrepared(doc)
		if err != nil || !slices.ContainsFunc(prepared.Layers, isGone) {
			continue
		}
		if err := r.store.Delete(doc.Key); err != nil && !errors.Is(err, fault.NotFound) {
			return err
		}
		for _, manifest := range prepared.Manifests {
			r.store.Unpin(manifest)
		}
	}
	return ctx.Err()
}

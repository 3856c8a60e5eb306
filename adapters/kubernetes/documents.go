package kubernetes

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"path"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/shared"
)

const (
	// keyAnnotation has the key of a document, or the name of a lock.
	keyAnnotation     = "tiffin.sandbox/key"
	writtenAnnotation = "tiffin.sandbox/written"

	// documentType marks a Secret as a document, and gives the version of this format.
	documentType = "tiffin.sandbox/document.v1"
	dataField    = "data"
	// pageSize is how many objects one request lists.
	pageSize = "500"
)

// objects names and finds the objects that one group's replicas keep in a namespace.
type objects struct {
	ctx   context.Context // ends when the driver closes
	api   *api
	group string
}

// name returns the name of an object of some kind that has a key, which may be any text.
func (o objects) name(kind, key string) string {
	return "tiffin-" + kind + "-" + shortHash(o.group+"/"+key)
}

func shortHash(text string) string { return fmt.Sprintf("%.16x", sha256.Sum256([]byte(text))) }

// meta returns the metadata of an object that has some further labels.
func (o objects) meta(kind, key string, further labels.Set) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name: o.name(kind, key), Labels: o.labels(further), Annotations: map[string]string{keyAnnotation: key},
	}
}

func (o objects) labels(further labels.Set) labels.Set {
	return labels.Merge(labels.Set{managerLabel: manager, replicasLabel: o.group}, further)
}

// list starts a request for the group's objects that have some further labels.
func (o objects) list(resource string, further labels.Set) *rest.Request {
	return o.api.request(http.MethodGet, resource).Param("labelSelector", o.labels(further).String())
}

// documents keeps each document as a Secret, since some hold a sandbox's variables or its
// commands. A label for each directory above the document lets the cluster list those.
type documents struct {
	objects
	locks *locks
}

const documentKind = "state"

// directoryLabel returns the label that all the documents beneath a directory have.
func directoryLabel(dir string) labels.Set {
	return labels.Set{fmt.Sprint("tiffin.sandbox/dir-", strings.Count(dir, "/")): shortHash(dir)}
}

func (d *documents) secretOf(doc shared.Document) *corev1.Secret {
	var directories labels.Set
	for dir := path.Dir(doc.Key); dir != "."; dir = path.Dir(dir) {
		directories = labels.Merge(directories, directoryLabel(dir))
	}
	meta := d.meta(documentKind, doc.Key, directories)
	meta.ResourceVersion = doc.Version
	meta.Annotations[writtenAnnotation] = time.Now().UTC().Format(time.RFC3339Nano)
	return &corev1.Secret{ObjectMeta: meta, Type: documentType, Data: map[string][]byte{dataField: doc.Data}}
}

func documentOf(secret *corev1.Secret) shared.Document {
	written, err := time.Parse(time.RFC3339Nano, secret.Annotations[writtenAnnotation])
	if err != nil {
		written = secret.CreationTimestamp.Time
	}
	return shared.Document{
		Key: secret.Annotations[keyAnnotation], Data: secret.Data[dataField],
		Version: secret.ResourceVersion, Written: written,
	}
}

func (d *documents) Get(key string) (shared.Document, error) {
	secret := new(corev1.Secret)
	err := do(d.ctx, d.api.request(http.MethodGet, secrets).Name(d.name(documentKind, key)), secret)
	if errors.Is(err, fault.NotFound) {
		return shared.Document{}, fault.NotFound
	}
	if err != nil {
		return shared.Document{}, errUnreadable(err)
	}
	return documentOf(secret), nil
}

// errUnreadable gives a failed read the one class that callers never take for a missing or
// damaged document.
func errUnreadable(err error) error { return fault.Mark(fault.Unavailable, err) }

func (d *documents) List(dir string) ([]shared.Document, error) {
	var docs []shared.Document
	for next := ""; ; {
		var page corev1.SecretList
		request := d.list(secrets, directoryLabel(dir)).Param("limit", pageSize).Param("continue", next)
		if err := do(d.ctx, request, &page); err != nil {
			return nil, errUnreadable(err)
		}
		for i := range page.Items {
			docs = append(docs, documentOf(&page.Items[i]))
		}
		if next = page.Continue; next == "" {
			return docs, nil
		}
	}
}

// Put reads the version first, as Delete does. A request that is held up for so long that
// another replica has taken the lock and written then changes nothing.
func (d *documents) Put(key string, data []byte) error {
	for {
		doc, err := d.Get(key)
		if err != nil && !errors.Is(err, fault.NotFound) {
			return err
		}
		_, err = d.Swap(shared.Document{Key: key, Data: data, Version: doc.Version})
		if !errors.Is(err, shared.ErrConflict) {
			return err
		}
	}
}

func (d *documents) Swap(doc shared.Document) (shared.Document, error) {
	if err := d.locks.checkGuard(doc.Key); err != nil {
		return doc, err
	}
	secret, isNew := d.secretOf(doc), doc.Version == ""
	request := d.api.request(http.MethodPut, secrets).Name(secret.Name)
	if isNew {
		request = d.api.request(http.MethodPost, secrets)
	}
	written := new(corev1.Secret)
	err := do(d.ctx, request.Body(secret), written)
	isGone := !isNew && errors.Is(err, fault.NotFound)
	if !isGone && !errors.Is(err, fault.Exists) && !apierrors.IsConflict(err) {
		return documentOf(written), err
	}

	// client-go repeats a request after some errors, so it may have lost to its own first try.
	current, err := d.Get(doc.Key)
	if err == nil && current.Written.Equal(documentOf(secret).Written) && bytes.Equal(current.Data, doc.Data) {
		return current, nil
	}
	if err != nil && !errors.Is(err, fault.NotFound) {
		return doc, err
	}
	return doc, shared.ErrConflict
}

func (d *documents) Delete(key string) error {
	for {
		doc, err := d.Get(key)
		if err == nil {
			err = d.locks.checkGuard(key)
		}
		if err != nil {
			return err
		}
		request := d.api.request(http.MethodDelete, secrets).Name(d.name(documentKind, key))
		err = do(d.ctx, request.Body(metav1.NewRVDeletionPrecondition(doc.Version)), nil)
		if !apierrors.IsConflict(err) {
			return err
		}
	}
}

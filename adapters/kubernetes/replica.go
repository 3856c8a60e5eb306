package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/shared"
)

// A replica is the driver when there is a registry. Core then keeps its state in the replica's
// store, and no record on a pod.
type replica struct {
	*cluster
	store store
	// cancel ends the calls of the store.
	cancel context.CancelCauseFunc
}

// A store keeps documents as Secrets, locks as Leases and blobs in a registry.
type store struct {
	*documents
	*locks
	*registry
}

var (
	_ shared.Replica = (*replica)(nil)
	_ driver.Pruner  = (*replica)(nil)
)

// openReplica takes over a cluster, and checks that this client may store what it must.
func openReplica(ctx context.Context, c *cluster) (driver.Driver, error) {
	life, cancel := context.WithCancelCause(context.Background())
	r := &replica{cluster: c, cancel: cancel}
	objects := objects{ctx: life, api: c.api, group: c.settings.Group}
	r.store.locks = newLocks(objects, c.host.Logger)
	r.store.documents = &documents{objects: objects, locks: r.store.locks}

	var err error
	r.store.registry, err = newRegistry(life, c.settings.Registry, c.host.Logger)
	if err == nil {
		err = r.probe(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, r.Close())
	}
	if c.host.Replicate != nil {
		c.host.Replicate(r)
	}
	return r, nil
}

func (r *replica) probe(ctx context.Context) error {
	for _, resource := range []string{secrets, leases} {
		if err := do(ctx, r.store.documents.list(resource, nil).Param("limit", "1"), nil); err != nil {
			return fmt.Errorf("list %s: %w", resource, err)
		}
	}
	return r.store.registry.probe(ctx)
}

func (r *replica) SharedStore() shared.Store { return r.store }

func (r *replica) Close() error {
	r.cancel(control.ErrClientClosed)
	r.store.locks.close()
	if r.store.registry != nil {
		r.store.registry.close()
	}
	return r.cluster.Close()
}

// Destroy gives the pod no time to be saved, and ends its guest as the hook of other pods does.
func (r *replica) Destroy(ctx context.Context, id string) error {
	pod, err := r.pod(ctx, id)
	if err == nil {
		err = r.store.locks.checkGuard(id)
	}
	if err == nil {
		options := &metav1.DeleteOptions{
			GracePeriodSeconds: new(int64(quickGrace)), Preconditions: metav1.NewUIDPreconditions(string(pod.UID)),
		}
		err = do(ctx, r.api.request(http.MethodDelete, pods).Name(pod.Name).Body(options), nil)
	}
	if errors.Is(err, fault.NotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	// The command prints nothing, so this returns when it has run. If it fails, the kubelet
	// kills the guest a moment later.
	if hook, _ := r.exec(ctx, id, "pod-stop"); hook != nil {
		_ = hook.Close()
	}
	return r.api.awaitRemoval(ctx, pods, pod.Name)
}

// WatchEvictions starts with the pods that there are, as a watch with no version does.
func (r *replica) WatchEvictions(ctx context.Context, notify func(id string)) error {
	for ctx.Err() == nil { // The server ends a watch from time to time.
		changes, err := r.ownPods().Param("watch", "true").Watch(ctx)
		if err != nil {
			return classify(ctx, err)
		}
		_, _ = drain(changes, func(object runtime.Object) (bool, error) {
			if pod, ok := object.(*corev1.Pod); ok && awaitsSaving(pod) {
				notify(strings.TrimPrefix(pod.Name, podPrefix))
			}
			return false, nil
		})
		_ = pauseBeforeRewatch(ctx)
	}
	return nil
}

func (r *replica) Eviction(ctx context.Context, id string) (reason string, err error) {
	pod, err := r.pod(ctx, id)
	if errors.Is(err, fault.NotFound) || err == nil && !awaitsSaving(pod) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	return "the cluster took its machine back: " + deletionReason(pod), nil
}

// Prune removes the locks of replicas that have died, and the images that nothing starts from.
func (r *replica) Prune(ctx context.Context) error {
	return errors.Join(r.store.locks.prune(), r.prunePrepared(ctx))
}

package kubernetes

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/klog/v2"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// The resources in use.
const (
	pods     = "pods"
	events   = "events"
	claims   = "persistentvolumeclaims"
	policies = "networkpolicies"
	secrets  = "secrets"
	leases   = "leases"
)

const (
	// requestTimeout bounds every request but a watch or a stream.
	requestTimeout = 30 * time.Second
	// removalTimeout bounds the wait for a deleted object to go.
	removalTimeout = 90 * time.Second
)

// An api is one namespace of a cluster. It does without client-go's typed clients,
// which register every API group whenever the program starts.
type api struct {
	config                         *rest.Config
	namespace                      string
	http                           *http.Client
	core, networking, coordination *rest.RESTClient
}

func newAPI(settings Adapter, logger *slog.Logger) (*api, error) {
	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(corev1.SchemeGroupVersion, &corev1.Pod{}, &corev1.PodList{}, &corev1.EventList{},
		&corev1.PersistentVolumeClaim{}, &corev1.PersistentVolumeClaimList{},
		&corev1.Secret{}, &corev1.SecretList{}, &metav1.Status{})
	scheme.AddKnownTypes(coordinationv1.SchemeGroupVersion, &coordinationv1.Lease{}, &coordinationv1.LeaseList{})
	metav1.AddToGroupVersion(scheme, coordinationv1.SchemeGroupVersion)
	scheme.AddKnownTypes(networkingv1.SchemeGroupVersion, &networkingv1.NetworkPolicy{})
	metav1.AddToGroupVersion(scheme, corev1.SchemeGroupVersion)

	config := rest.CopyConfig(settings.Config)
	config.UserAgent, config.Timeout = "tiffin", 0
	config.ContentConfig = rest.ContentConfig{
		NegotiatedSerializer: serializer.NewCodecFactory(scheme).WithoutConversion(),
	}
	config.WarningHandlerWithContext = warnings{logger}
	config.QPS = settings.QPS
	if settings.QPS > 0 {
		config.RateLimiter = flowcontrol.NewTokenBucketRateLimiter(settings.QPS, max(int(2*settings.QPS), 1))
	}
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	clientOf := func(path string, version schema.GroupVersion) (*rest.RESTClient, error) {
		config := *config
		config.APIPath, config.GroupVersion = path, &version
		return rest.RESTClientForConfigAndClient(&config, httpClient)
	}
	a := &api{config: config, namespace: settings.Namespace, http: httpClient}
	if a.core, err = clientOf("/api", corev1.SchemeGroupVersion); err != nil {
		return nil, err
	}
	if a.coordination, err = clientOf("/apis", coordinationv1.SchemeGroupVersion); err != nil {
		return nil, err
	}
	a.networking, err = clientOf("/apis", networkingv1.SchemeGroupVersion)
	return a, err
}

// close closes the idle connections, now and again soon. One whose last reply has only just
// come does not yet count as idle, and would otherwise stay open for a minute and a half.
func (a *api) close() {
	closeIdle := func() { utilnet.CloseIdleConnectionsFor(a.http.Transport) }
	closeIdle()
	time.AfterFunc(2*time.Second, closeIdle)
}

// request starts a request for a resource in the namespace.
func (a *api) request(method, resource string) *rest.Request {
	client := a.core
	switch resource {
	case policies:
		client = a.networking
	case leases:
		client = a.coordination
	}
	return client.Verb(method).Namespace(a.namespace).Resource(resource)
}

// do sends a request, and decodes the reply into result unless that is nil.
func do(ctx context.Context, request *rest.Request, result runtime.Object) error {
	// With no logger of its own, client-go also reports a cancelled request on stderr.
	reply := request.Timeout(requestTimeout).Do(klog.NewContext(ctx, klog.Logger{}))
	if result == nil {
		return classify(ctx, reply.Error())
	}
	return classify(ctx, reply.Into(result))
}

// follow calls done with the named object and then with each change to it, until
// done returns true or an error. A nil object says that it does not exist.
func (a *api) follow(ctx context.Context, resource, name string, done func(runtime.Object) (bool, error)) error {
	named := func() *rest.Request {
		return a.request(http.MethodGet, resource).Param("fieldSelector", "metadata.name="+name)
	}
	for {
		reply := named().Timeout(requestTimeout).Do(ctx)
		list, err := reply.Get()
		if err != nil {
			return classify(ctx, reply.Error())
		}
		items, err := meta.ExtractList(list)
		if err != nil {
			return err
		}
		// The list holds the object, or is empty if there is none.
		finished, err := done(append(items, nil)[0])
		if finished || err != nil {
			return err
		}
		version, err := meta.NewAccessor().ResourceVersion(list)
		if err != nil {
			return err
		}
		changes, err := named().Param("watch", "true").Param("resourceVersion", version).Watch(ctx)
		if err != nil {
			return classify(ctx, err)
		}
		finished, err = drain(changes, done)
		if finished || err != nil {
			return err
		}
		if err := pauseBeforeRewatch(ctx); err != nil {
			return err
		}
	}
}

// pauseBeforeRewatch waits a moment after the server has ended a watch, as it may at any time.
func pauseBeforeRewatch(ctx context.Context) error {
	select {
	case <-time.After(100 * time.Millisecond):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func drain(changes watch.Interface, done func(runtime.Object) (bool, error)) (bool, error) {
	defer changes.Stop()
	for change := range changes.ResultChan() {
		switch change.Type {
		case watch.Error:
			return false, nil
		case watch.Deleted:
			change.Object = nil
		}
		finished, err := done(change.Object)
		if finished || err != nil {
			return finished, err
		}
	}
	return false, nil
}

// remove deletes an object, and waits until it is gone.
func (a *api) remove(ctx context.Context, resource, name string) error {
	if err := do(ctx, a.request(http.MethodDelete, resource).Name(name), nil); err != nil {
		return err
	}
	return a.awaitRemoval(ctx, resource, name)
}

// awaitRemoval waits until an object that has been deleted is gone.
func (a *api) awaitRemoval(ctx context.Context, resource, name string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, removalTimeout, fault.Unavailable.Errorf(
		"%s/%s is still being deleted after %s: `kubectl describe` says why", resource, name, removalTimeout))
	defer cancel()
	return a.follow(ctx, resource, name, func(object runtime.Object) (bool, error) {
		found, exists := object.(metav1.Object)
		// An object that is not being deleted is a new one with the same name.
		return !exists || found.GetDeletionTimestamp() == nil, nil
	})
}

// classify gives an error from client-go its class.
func classify(ctx context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case apierrors.IsNotFound(err):
		return fault.Mark(fault.NotFound, err)
	case apierrors.IsAlreadyExists(err):
		return fault.Mark(fault.Exists, err)
	case apierrors.IsInvalid(err), apierrors.IsBadRequest(err):
		return fault.Mark(fault.Invalid, err)
	case apierrors.IsUnauthorized(err):
		return fault.Permission.Errorf("the cluster refuses these credentials (%w): log in again", err)
	case apierrors.IsForbidden(err) && strings.Contains(err.Error(), "exceeded quota"):
		return fault.Mark(fault.Limit, err)
	case apierrors.IsForbidden(err) && strings.Contains(err.Error(), " cannot "):
		return fault.Permission.Errorf(
			"%w: grant the rights in adapters/kubernetes/rbac.yaml, and for replicas in rbac-replicas.yaml", err)
	case apierrors.IsForbidden(err):
		return fault.Mark(fault.Permission, err)
	case errors.Is(err, context.DeadlineExceeded):
		// This deadline is not the caller's.
		return fault.Unavailable.Errorf("the cluster did not answer within %s", requestTimeout)
	}
	return fault.Mark(fault.Unavailable, err)
}

// warnings sends the API server's warnings to the log, and not to stderr.
type warnings struct{ logger *slog.Logger }

func (w warnings) HandleWarningHeaderWithContext(ctx context.Context, _ int, _, text string) {
	w.logger.DebugContext(ctx, "the cluster warns", "warning", text)
}

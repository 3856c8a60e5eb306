package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

const (
	probeTimeout = 30 * time.Second
	// statusLag is how long a pod's status may take to show that its guest ended.
	statusLag = 5 * time.Second
)

// A cluster is the driver.
type cluster struct {
	settings Adapter
	host     driver.Host
	api      *api
	creator  string // tells this Home's pods from those of other machines
}

var (
	_ driver.RecordKeeper = (*cluster)(nil)
	_ driver.VolumeKeeper = (*cluster)(nil)
)

func open(ctx context.Context, settings Adapter, host driver.Host) (_ *cluster, err error) {
	c := &cluster{settings: settings, host: host}
	if c.creator, err = identify(host.Home); err != nil {
		return nil, err
	}
	if c.api, err = newAPI(settings, host.Logger); err != nil {
		return nil, fault.Unavailable.Errorf("set up a client of %s: %w", settings.Config.Host, err)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, probeTimeout, fmt.Errorf("no answer within %s", probeTimeout))
	defer cancel()
	if err := do(ctx, c.ownPods().Param("limit", "1"), nil); err != nil {
		c.api.close()
		return nil, fault.Unavailable.Errorf("cannot list pods at %s (try `kubectl get pods --namespace %s`): %w",
			settings.Config.Host, settings.Namespace, err)
	}
	return c, nil
}

func (c *cluster) Close() error {
	c.api.close()
	return nil
}

func (c *cluster) Dial(ctx context.Context, id string) (io.ReadWriteCloser, error) {
	pod, err := c.pod(ctx, id)
	if err != nil {
		return nil, err
	}
	if err := ended(pod); err != nil {
		return nil, err
	}
	conn, err := c.exec(ctx, id, "relay")
	if err != nil {
		return nil, c.explain(ctx, id, err)
	}
	return conn, nil
}

// explain returns why a pod's guest has ended, or if it has not, the failure that
// raised the question.
func (c *cluster) explain(ctx context.Context, id string, failure error) error {
	if ctx.Err() != nil || errors.Is(failure, fault.Permission) {
		return failure
	}
	ctx, cancel := context.WithTimeout(ctx, statusLag)
	defer cancel()
	_ = c.followPod(ctx, id, func(pod *corev1.Pod) (bool, error) {
		cause := ended(pod)
		if cause != nil {
			failure = cause
		}
		return cause != nil, nil
	})
	return failure
}

func (c *cluster) List(ctx context.Context) ([]driver.Status, error) {
	var list corev1.PodList
	if err := do(ctx, c.ownPods(), &list); err != nil {
		return nil, err
	}
	statuses := make([]driver.Status, 0, len(list.Items))
	for i := range list.Items {
		pod := &list.Items[i]
		if id, ok := strings.CutPrefix(pod.Name, podPrefix); ok {
			statuses = append(statuses, driver.Status{
				ID: id, Running: ended(pod) == nil, CreatedAt: pod.CreationTimestamp.Time,
				Record: []byte(pod.Annotations[recordAnnotation]), Claimed: c.claimed(pod, time.Now()),
			})
		}
	}
	return statuses, nil
}

func (c *cluster) Destroy(ctx context.Context, id string) error {
	_, err := c.pod(ctx, id)
	if err == nil {
		err = c.api.remove(ctx, pods, podPrefix+id)
	}
	if errors.Is(err, fault.NotFound) {
		return nil
	}
	return err
}

// pod returns the pod of a sandbox of this group.
func (c *cluster) pod(ctx context.Context, id string) (*corev1.Pod, error) {
	pod := new(corev1.Pod)
	if err := do(ctx, c.api.request(http.MethodGet, pods).Name(podPrefix+id), pod); err != nil {
		return nil, err
	}
	if !c.podLabels().AsSelector().Matches(labels.Set(pod.Labels)) {
		return nil, fault.NotFound.Errorf("pod %s is not of group %s", pod.Name, c.settings.Group)
	}
	return pod, nil
}

// followPod is api.follow for a sandbox's pod.
func (c *cluster) followPod(ctx context.Context, id string, done func(*corev1.Pod) (bool, error)) error {
	return c.api.follow(ctx, pods, podPrefix+id, func(object runtime.Object) (bool, error) {
		pod, _ := object.(*corev1.Pod)
		return done(pod)
	})
}

// labels returns what marks an object as this group's.
func (c *cluster) labels() labels.Set {
	return labels.Set{managerLabel: manager, groupLabel: c.settings.Group}
}

// podLabels are those of the group's pods. Replicas' pods are apart from the others, whose
// clients would find no record on them and sweep them away.
func (c *cluster) podLabels() labels.Set {
	if c.settings.Registry == "" {
		return c.labels()
	}
	return labels.Set{managerLabel: manager, replicasLabel: c.settings.Group}
}

// ownPods starts a request for this group's pods.
func (c *cluster) ownPods() *rest.Request {
	return c.api.request(http.MethodGet, pods).Param("labelSelector", c.podLabels().String())
}

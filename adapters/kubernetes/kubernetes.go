// Package kubernetes runs each sandbox as a pod.
//
// A sandbox's record is on its pod, so every client that names the same namespace
// and group can list, use, renew and kill it. Tiffin needs no image of its own and
// nothing installed in the cluster but the rights in rbac.yaml.
//
// Clusters that use an OIDC auth provider need the usual import of
// k8s.io/client-go/plugin/pkg/client/auth. Credential plugins work without it.
package kubernetes

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/tiffin-sandbox/tiffin/core/driver"
)

const name = "kubernetes"

func init() { driver.Register(Adapter{}) }

// Adapter is the backend named "kubernetes". The zero value uses the cluster and
// namespace that kubectl would. A field that is zero is read from the variable
// that its comment names.
type Adapter struct {
	// Config reaches the cluster. The default is the kubeconfig's, and in a pod
	// the pod's own account.
	Config *rest.Config
	// Context names a context of the kubeconfig, when Config is nil.
	// $TIFFIN_KUBERNETES_CONTEXT.
	Context string
	// Namespace holds the pods and volumes. The default is the context's, and with
	// a Config "default". $TIFFIN_KUBERNETES_NAMESPACE.
	Namespace string
	// Group divides a namespace: a client sees only its own group's sandboxes and
	// volumes. It is a DNS label, "default" by default, and no security boundary.
	// $TIFFIN_KUBERNETES_GROUP.
	Group string
	// QPS limits requests a second, with bursts of twice as many. The default is
	// 50, and a negative rate is no limit. $TIFFIN_KUBERNETES_QPS.
	QPS float32

	// Registry is a repository, such as "registry.example.com/team/tiffin". With one, the
	// clients of a group are replicas: their layers are in that repository, and all else
	// that they store is in the cluster. They trust each other, so it is for servers.
	// $TIFFIN_KUBERNETES_REGISTRY.
	Registry string

	// InitImage receives the guest program. It needs a sh whose read takes -t, and
	// BusyBox's basic tools. The default is "busybox:1.37".
	// $TIFFIN_KUBERNETES_INIT_IMAGE.
	InitImage string
	// RuntimeClass names a runtime such as gVisor or Kata.
	// $TIFFIN_KUBERNETES_RUNTIME_CLASS.
	RuntimeClass string
	// Template is what each pod starts from: pull secrets, tolerations, a node
	// selector and so on. It may have one container, named "sandbox", to set
	// requests, variables, volume mounts and the pull policy.
	// $TIFFIN_KUBERNETES_POD_TEMPLATE names a file that holds it as a Pod.
	Template *corev1.PodTemplateSpec
	// Patience is how long a pod may be stuck on a warning, such as a full cluster,
	// before Create gives up. The default is 15 seconds.
	// $TIFFIN_KUBERNETES_PATIENCE.
	Patience time.Duration

	// NetworkPolicyEnforced is the operator's word that the cluster enforces
	// NetworkPolicy, and that no policy lets the sandboxes' pods talk. Without it,
	// Create fails unless the guest can close the pod's network from inside.
	// $TIFFIN_KUBERNETES_NETWORK_POLICY_ENFORCED.
	NetworkPolicyEnforced bool

	// StorageClass provides volumes. The default is the cluster's.
	// $TIFFIN_KUBERNETES_STORAGE_CLASS.
	StorageClass string
	// VolumeSize is the bytes that a new volume claims. The default is 10 GiB.
	// $TIFFIN_KUBERNETES_VOLUME_SIZE, such as "50Gi".
	VolumeSize int64
	// SharedVolumes claims volumes that several nodes can mount at once.
	// $TIFFIN_KUBERNETES_SHARED_VOLUMES.
	SharedVolumes bool
}

// Name returns "kubernetes".
func (Adapter) Name() string { return name }

// Open checks that the cluster answers and lets this user list pods.
func (a Adapter) Open(ctx context.Context, host driver.Host) (driver.Driver, error) {
	if err := a.resolve(); err != nil {
		return nil, err
	}
	c, err := open(ctx, a, host)
	if err != nil {
		return nil, err
	}
	if a.Registry == "" {
		return c, nil
	}
	return openReplica(ctx, c)
}

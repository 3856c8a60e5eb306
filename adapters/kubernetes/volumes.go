package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// volumesDir is where the first init container sees the volumes.
const volumesDir = "/volumes"

func (*cluster) Capabilities() driver.Capabilities { return driver.Capabilities{VolumeSubPaths: true} }

// claimName joins with dots, which neither a group nor a volume's name can hold.
func (c *cluster) claimName(volume string) string {
	return manager + "." + c.settings.Group + "." + volume
}

func (c *cluster) CreateVolume(ctx context.Context, name string) error {
	claim := &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: c.claimName(name), Labels: c.labels()},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{
				corev1.ResourceStorage: *resource.NewQuantity(c.settings.VolumeSize, resource.BinarySI),
			}},
		},
	}
	if c.settings.SharedVolumes {
		claim.Spec.AccessModes[0] = corev1.ReadWriteMany
	}
	if c.settings.StorageClass != "" {
		claim.Spec.StorageClassName = &c.settings.StorageClass
	}
	err := do(ctx, c.api.request(http.MethodPost, claims).Body(claim), nil)
	if errors.Is(err, fault.Exists) {
		return fault.Exists.Errorf("volume %s already exists", name)
	}
	return err
}

func (c *cluster) Volumes(ctx context.Context) ([]driver.Volume, error) {
	var list corev1.PersistentVolumeClaimList
	request := c.api.request(http.MethodGet, claims).Param("labelSelector", c.labels().String())
	if err := do(ctx, request, &list); err != nil {
		return nil, err
	}
	var volumes []driver.Volume
	for _, claim := range list.Items {
		if name, ok := strings.CutPrefix(claim.Name, c.claimName("")); ok && claim.DeletionTimestamp == nil {
			volumes = append(volumes, driver.Volume{Name: name, CreatedAt: claim.CreationTimestamp.Time})
		}
	}
	return volumes, nil
}

// RemoveVolume looks at the pods itself: one that another machine is creating has
// no record yet, and Kubernetes would delete the claim as soon as that pod ends.
func (c *cluster) RemoveVolume(ctx context.Context, name string) error {
	var list corev1.PodList
	// A group's replicas and its other clients have pods apart, and volumes in common.
	request := c.api.request(http.MethodGet, pods).Param("labelSelector", managerLabel+"="+manager)
	if err := do(ctx, request, &list); err != nil {
		return err
	}
	isClaim := func(v corev1.Volume) bool {
		return v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == c.claimName(name)
	}
	for _, pod := range list.Items {
		if pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Spec.Volumes, isClaim) {
			return fault.Invalid.Errorf("sandbox %s still mounts volume %s: "+
				"kill it, or if it has ended run `tiffin prune`",
				strings.TrimPrefix(pod.Name, podPrefix), name)
		}
	}
	err := c.api.remove(ctx, claims, c.claimName(name))
	if errors.Is(err, fault.NotFound) {
		return fault.NotFound.Errorf("there is no volume %s", name)
	}
	return err
}

// volumesOf returns what a pod needs for a sandbox's mounts: its volumes, the
// sandbox's mounts, and those of the init container that prepares new volumes.
func (c *cluster) volumesOf(mounts []driver.Mount) (volumes []corev1.Volume, sandbox, receiver []corev1.VolumeMount) {
	// A pod that lists a claim twice never starts, so each is listed once.
	names := make(map[string]string)
	for _, m := range mounts {
		name, listed := names[m.Volume]
		if !listed {
			name = fmt.Sprint("tiffin-volume-", len(names))
			names[m.Volume] = name
			volumes = append(volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{
				PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: c.claimName(m.Volume)},
			}})
			receiver = append(receiver, corev1.VolumeMount{Name: name, MountPath: volumesDir + "/" + name})
		}
		sandbox = append(sandbox, corev1.VolumeMount{
			Name: name, SubPath: m.SubPath, MountPath: m.Target, ReadOnly: !m.Writable,
		})
	}
	return volumes, sandbox, receiver
}

package kubernetes

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/tiffin-sandbox/tiffin/core/driver"
)

const (
	podPrefix    = "tiffin-"
	manager      = "tiffin"
	managerLabel = "app.kubernetes.io/managed-by"
	groupLabel   = "tiffin.sandbox/group"
	// replicasLabel takes the place of groupLabel on the pods and the state of replicas.
	replicasLabel = "tiffin.sandbox/replicas"
)

// doNotDisruptAnnotation keeps Karpenter from evicting a pod in order to consolidate
// or replace its node. A sandbox's files and processes would be lost with the pod.
const doNotDisruptAnnotation = "karpenter.sh/do-not-disrupt"

// The seconds that a pod has to end once it is deleted.
const (
	quickGrace = 2
	// savingGrace is for the pod of a replica that is evicted.
	savingGrace = 30 * 60
)

// A pod's containers, in the order in which they run.
const (
	// receiveContainer, of the init image, takes the guest from its standard input.
	receiveContainer = "receive-guest"
	// describeContainer notes the image's user, folder and variables. Kubernetes
	// does not tell them, and the last container must override them.
	describeContainer = "describe-image"
	sandboxContainer  = "sandbox"
)

const (
	guestVolume = "tiffin-guest"
	// guestDir is under /dev, which the runtime makes anew: there, no link in the
	// image can lead the path to a file that the workload controls.
	guestDir  = "/dev/.tiffin"
	guestPath = guestDir + "/guest"
	imagePath = guestDir + "/image.json"
)

// workloadCaps are confine.WorkloadCaps, which exist only on Linux.
var workloadCaps = []corev1.Capability{
	"CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "SETGID", "SETUID", "SYS_CHROOT",
}

// newPod returns the pod of a sandbox. With netAdmin its guest, but never the
// workload, may change the pod's network.
func (c *cluster) newPod(spec driver.Spec, netAdmin bool) *corev1.Pod {
	template := c.settings.Template.DeepCopy()
	annotations := labels.Merge(labels.Set{doNotDisruptAnnotation: "true"}, template.Annotations)
	pod := &corev1.Pod{Spec: template.Spec, ObjectMeta: metav1.ObjectMeta{
		Name:        podPrefix + spec.ID,
		Labels:      labels.Merge(template.Labels, c.podLabels()),
		Annotations: labels.Merge(annotations, labels.Set{recordAnnotation: "", creatorAnnotation: c.creator}),
	}}
	pod.Spec.RestartPolicy = corev1.RestartPolicyNever
	pod.Spec.AutomountServiceAccountToken = new(false)
	pod.Spec.EnableServiceLinks = new(false)
	pod.Spec.TerminationGracePeriodSeconds = new(int64(quickGrace))
	// The cluster's resolver is out of reach, and its search list would multiply lookups.
	pod.Spec.DNSPolicy, pod.Spec.DNSConfig = corev1.DNSNone, &corev1.PodDNSConfig{Nameservers: []string{"127.0.0.1"}}
	if c.settings.RuntimeClass != "" {
		pod.Spec.RuntimeClassName = &c.settings.RuntimeClass
	}
	pod.Spec.SecurityContext = cmp.Or(pod.Spec.SecurityContext, &corev1.PodSecurityContext{})
	pod.Spec.SecurityContext.SeccompProfile = cmp.Or(pod.Spec.SecurityContext.SeccompProfile,
		&corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault})
	if pod.Spec.RuntimeClassName == nil && len(pod.Spec.SecurityContext.Sysctls) == 0 {
		// This lets every user ping, as in Docker. Another runtime may not know the setting.
		pod.Spec.SecurityContext.Sysctls = []corev1.Sysctl{{Name: "net.ipv4.ping_group_range", Value: "0 65535"}}
	}

	var base corev1.Container
	if len(pod.Spec.Containers) > 0 {
		base = pod.Spec.Containers[0]
	}
	container := func(name, image string, limits driver.Limits, command ...string) corev1.Container {
		return corev1.Container{
			Name:                     name,
			Image:                    image,
			Command:                  command,
			Resources:                resources(base.Resources, limits),
			ImagePullPolicy:          cmp.Or(base.ImagePullPolicy, corev1.PullIfNotPresent),
			TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
			VolumeMounts: []corev1.VolumeMount{
				{Name: guestVolume, MountPath: guestDir, ReadOnly: name == sandboxContainer},
			},
		}
	}
	volumes, mounts, receiverMounts := c.volumesOf(spec.Mounts)
	pod.Spec.Volumes = append(slices.Concat(pod.Spec.Volumes, volumes),
		corev1.Volume{Name: guestVolume, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}})

	receive := container(receiveContainer, c.settings.InitImage, setUpLimits(spec.Limits), "sh", "-ec", receiveScript)
	receive.Stdin, receive.StdinOnce = true, true
	receive.VolumeMounts = append(receive.VolumeMounts, receiverMounts...)
	receive.SecurityContext = asRoot()

	describe := container(describeContainer, spec.Image, setUpLimits(spec.Limits), guestPath, "pod-describe", imagePath)
	describe.Env, describe.EnvFrom = base.Env, base.EnvFrom
	describe.SecurityContext = unprivileged()

	sandbox := container(sandboxContainer, spec.Image, spec.Limits, guestPath, "pod-serve")
	if c.settings.NetworkPolicyEnforced {
		sandbox.Args = []string{"filtered"}
	}
	// The workload could remove any other directory, and then no exec would start.
	sandbox.WorkingDir = "/"
	sandbox.VolumeMounts = slices.Concat(sandbox.VolumeMounts, base.VolumeMounts, mounts)
	if c.settings.Registry == "" {
		sandbox.Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{
			Exec: &corev1.ExecAction{Command: []string{guestPath, "pod-stop"}},
		}}
	} else {
		// The guest ignores SIGTERM, so with no hook it waits for a replica to save its files.
		pod.Spec.TerminationGracePeriodSeconds = new(int64(savingGrace))
	}
	guestCaps := []corev1.Capability{"SETPCAP"}
	if netAdmin {
		guestCaps = append(guestCaps, "NET_ADMIN")
	}
	sandbox.SecurityContext = asRoot(slices.Concat(workloadCaps, guestCaps)...)

	pod.Spec.InitContainers, pod.Spec.Containers = []corev1.Container{receive, describe}, []corev1.Container{sandbox}
	return pod
}

func unprivileged(caps ...corev1.Capability) *corev1.SecurityContext {
	return &corev1.SecurityContext{
		AllowPrivilegeEscalation: new(false),
		Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}, Add: caps},
	}
}

func asRoot(caps ...corev1.Capability) *corev1.SecurityContext {
	security := unprivileged(caps...)
	security.RunAsUser, security.RunAsGroup = new(int64(0)), new(int64(0))
	return security
}

// resources returns a container's limits, and requests that never exceed them.
// Sandboxes mostly idle, so unless the template says otherwise they request little.
func resources(template corev1.ResourceRequirements, limits driver.Limits) corev1.ResourceRequirements {
	r := *template.DeepCopy()
	if r.Limits == nil {
		r.Limits = corev1.ResourceList{}
	}
	if r.Requests == nil {
		r.Requests = corev1.ResourceList{}
	}
	set := func(name corev1.ResourceName, limit *resource.Quantity, request string) {
		if !limit.IsZero() {
			r.Limits[name] = *limit
		}
		if _, given := r.Requests[name]; !given {
			r.Requests[name] = resource.MustParse(request)
		}
		if limit, limited := r.Limits[name]; limited && limit.Cmp(r.Requests[name]) < 0 {
			r.Requests[name] = limit
		}
	}
	set(corev1.ResourceMemory, resource.NewQuantity(limits.Memory, resource.BinarySI), "64Mi")
	set(corev1.ResourceCPU, resource.NewMilliQuantity(int64(math.Round(limits.CPUs*1000)), resource.DecimalSI), "25m")
	set(corev1.ResourceEphemeralStorage, resource.NewQuantity(limits.Disk, resource.BinarySI), "64Mi")
	return r
}

// setUpLimits are those of the init containers, which a small sandbox's would starve.
func setUpLimits(limits driver.Limits) driver.Limits {
	limits.Memory = max(limits.Memory, 64<<20)
	if limits.CPUs > 0 {
		limits.CPUs = max(limits.CPUs, 0.5)
	}
	return limits
}

// checkTemplate refuses what would weaken a sandbox, or what newPod would ignore.
func checkTemplate(spec *corev1.PodSpec) error {
	if len(spec.InitContainers) > 0 || len(spec.Containers) > 1 ||
		len(spec.Containers) == 1 && spec.Containers[0].Name != sandboxContainer {
		return fmt.Errorf("may have only one container, named %q", sandboxContainer)
	}
	for _, c := range spec.Containers {
		c.Name, c.Resources, c.ImagePullPolicy = "", corev1.ResourceRequirements{}, ""
		c.Env, c.EnvFrom, c.VolumeMounts = nil, nil, nil
		if c.Size() != new(corev1.Container).Size() {
			return errors.New("may give its container only resources, env, envFrom, volumeMounts and imagePullPolicy")
		}
	}
	return checkIsolation(spec)
}

// checkIsolation refuses a pod that shares a namespace. On the node's network, the
// guest would take the node's own interfaces down.
func checkIsolation(spec *corev1.PodSpec) error {
	if spec.HostNetwork || spec.HostPID || spec.HostIPC ||
		spec.ShareProcessNamespace != nil && *spec.ShareProcessNamespace {
		return errors.New("may not set hostNetwork, hostPID, hostIPC or shareProcessNamespace")
	}
	return nil
}

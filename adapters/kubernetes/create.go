package kubernetes

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/tiffin-sandbox/tiffin/adapters/internal/enforce"
	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

const (
	defaultImage = "python:3.13-slim"
	// startTimeout bounds a Create, with the pull of its image.
	startTimeout = 15 * time.Minute
)

// receiveScript is the other side of sendGuest. It also opens new volumes to every
// user, as far as their storage lets it.
const receiveScript = `read -r -t 300 _ || { echo "its creator went away" >&2; exit 1; }
uname -m
read -r size
head -c "$size" >` + guestPath + `
[ "$(wc -c <` + guestPath + `)" -eq "$size" ] || { echo "the guest was cut short" >&2; exit 1; }
chmod 555 ` + guestPath + `
for dir in ` + volumesDir + `/*; do
  [ ! -d "$dir" ] || ls -A "$dir" | grep -qvx lost+found || chmod 777 "$dir" || true
done`

// architectures maps what uname says to GOARCH.
var architectures = map[string]string{"x86_64": "amd64", "aarch64": "arm64"}

func (c *cluster) Create(ctx context.Context, spec driver.Spec) (*driver.Machine, error) {
	spec.Image = cmp.Or(spec.Image, defaultImage)
	if err := checkSpec(spec); err != nil {
		return nil, err
	}
	timedOut := fault.Unavailable.Errorf("the pod did not start within %s", startTimeout)
	ctx, cancel := context.WithTimeoutCause(ctx, startTimeout, timedOut)
	defer cancel()
	if err := c.ensurePolicy(ctx); err != nil {
		return nil, err
	}
	pinned := spec
	pinned.Image = cmp.Or(spec.ImageID, spec.Image)
	pod, err := c.submit(ctx, pinned)
	if err != nil {
		return nil, err
	}
	if err := c.start(ctx, spec.ID); err != nil {
		return nil, err
	}
	machine := &driver.Machine{Image: spec.Image, Isolation: driver.SharedKernel, Enforced: enforced(pod)}
	if err := c.connect(ctx, spec.ID, machine); err != nil {
		return nil, startFailure(c.explain(ctx, spec.ID, err))
	}
	if pod, err := c.pod(ctx, spec.ID); err == nil { // Otherwise the next machine goes by the name.
		machine.ImageID = imageByDigest(pod)
	}
	return machine, nil
}

// imageByDigest returns a reference to exactly the image that a pod runs, or "" if it
// did not come from a registry.
func imageByDigest(pod *corev1.Pod) string {
	for _, status := range pod.Status.ContainerStatuses {
		// The runtime that fronts Docker adds a scheme.
		ref := strings.TrimPrefix(status.ImageID, "docker-pullable://")
		repository, _, hasDigest := strings.Cut(ref, "@")
		// An image that was imported into the node gets a digest in a made-up repository.
		if status.Name == sandboxContainer && hasDigest && strings.HasPrefix(status.Image, repository) {
			return ref
		}
	}
	return ""
}

// checkSpec refuses what a pod cannot do.
func checkSpec(spec driver.Spec) error {
	switch {
	case spec.ImageRef().IsOnHost():
		return &fault.Error{
			Class:  fault.Unsupported,
			Field:  "Spec.Image",
			Reason: fmt.Sprintf("%q is on this machine, and nodes pull only from a registry", spec.Image),
			Hint:   "push it to one",
		}
	case spec.Toolchains:
		return &fault.Error{
			Class:  fault.Unsupported,
			Field:  "Spec.Toolchains",
			Reason: "a pod cannot see this machine's toolchains",
			Hint:   "use an image that has the tools",
		}
	case slices.ContainsFunc(spec.Mounts, func(m driver.Mount) bool { return m.Volume == "" }):
		return &fault.Error{
			Class:  fault.Unsupported,
			Field:  "Spec.Mounts",
			Reason: "a pod cannot mount this machine's files",
			Hint:   "copy them in, or use a volume",
		}
	case spec.Required.PIDs != 0:
		return enforce.Refuse("PIDs", "Kubernetes has no process limit for one pod",
			"leave it unset, and set podPidsLimit on the nodes")
	case spec.Required.Disk != 0:
		const reason = "Kubernetes evicts a pod some time after it passes its disk limit, but never refuses a write"
		return enforce.Refuse("Disk", reason, "leave it unset")
	}
	return nil
}

// submit makes a sandbox's pod, and returns it as the cluster admitted it.
func (c *cluster) submit(ctx context.Context, spec driver.Spec) (*corev1.Pod, error) {
	pod := new(corev1.Pod)
	post := func(netAdmin bool) error {
		// A request that was given up could make the pod after Destroy has looked for it.
		return do(context.WithoutCancel(ctx), c.api.request(http.MethodPost, pods).Body(c.newPod(spec, netAdmin)), pod)
	}
	err := post(true)
	if refused := apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err); refused {
		if c.settings.NetworkPolicyEnforced {
			err = post(false)
		} else if strings.Contains(err.Error(), "NET_ADMIN") {
			return nil, fault.Unsupported.Errorf("the guest needs NET_ADMIN to close the pod's network (%s): "+
				"allow it in the namespace, "+
				"or if the cluster enforces NetworkPolicy, say so with %sNETWORK_POLICY_ENFORCED=true",
				err.Error(), variablePrefix)
		}
	}
	if err != nil {
		return nil, err
	}
	if err := checkIsolation(&pod.Spec); err != nil {
		return nil, fault.Unsupported.Errorf("the cluster changed the pod, and it %w", err)
	}
	return pod, nil
}

// enforced returns the limits that the kernel puts on a pod's sandbox.
func enforced(pod *corev1.Pod) (limits driver.Limits) {
	for _, c := range pod.Spec.Containers {
		if c.Name == sandboxContainer {
			limits.Memory = c.Resources.Limits.Memory().Value()
			limits.CPUs = float64(c.Resources.Limits.Cpu().MilliValue()) / 1000
		}
	}
	return limits
}

// start brings a new pod to the point where its guest runs.
func (c *cluster) start(ctx context.Context, id string) error {
	if err := c.awaitContainer(ctx, id, receiveContainer); err != nil {
		return err
	}
	conn, err := c.api.stream(podPrefix+id, "attach", url.Values{"container": {receiveContainer}})
	if err != nil {
		return err
	}
	// The stream stays open until the end, since what was written may still be on its way.
	defer conn.Close()
	if err := conn.during(ctx, func() error { return c.sendGuest(ctx, conn) }); err != nil {
		return fmt.Errorf("copy the guest in: %w", startFailure(c.explain(ctx, id, err)))
	}
	return c.awaitContainer(ctx, id, sandboxContainer)
}

// sendGuest asks receiveScript for the node's architecture, and sends the guest.
func (c *cluster) sendGuest(ctx context.Context, conn *stream) error {
	if _, err := fmt.Fprintln(conn); err != nil {
		return err
	}
	machine, err := conn.line()
	if err != nil {
		return err
	}
	arch, ok := architectures[string(machine)]
	if !ok {
		return fault.Unsupported.Errorf("the node's architecture is %.40q: "+
			"select amd64 or arm64 nodes in the pod template", machine)
	}
	path, err := c.host.Guest(ctx, arch)
	if err != nil {
		return err
	}
	program, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	_, err = conn.Write(append(fmt.Appendln(nil, len(program)), program...))
	return err
}

// connect opens the first stream to a guest, which starts with the image's settings.
func (c *cluster) connect(ctx context.Context, id string, machine *driver.Machine) error {
	conn, err := c.exec(ctx, id, "pod-relay", imagePath)
	if err != nil {
		return err
	}
	var image wire.Image
	err = conn.during(ctx, func() error {
		line, err := conn.line()
		if err != nil {
			return err
		}
		// The next byte is of the guest's greeting, which shows that it has started.
		_, err = conn.Peek(1)
		return errors.Join(err, json.Unmarshal(line, &image))
	})
	if err != nil {
		return err
	}
	machine.Conn, machine.Env = conn, imageEnv(wire.Convert[string](image.Env))
	if image.Workdir != "/" {
		machine.Workdir = string(image.Workdir)
	}
	if image.UID != 0 {
		machine.User = fmt.Sprintf("%d:%d", image.UID, image.GID)
	}
	return nil
}

// imageEnv returns a container's variables without those that the kubelet and the
// runtime add. A HOME in last place is the runtime's, and would be wrong for
// another user.
func imageEnv(env []string) []string {
	if last := len(env) - 1; last >= 0 && strings.HasPrefix(env[last], "HOME=") {
		env = env[:last]
	}
	return slices.DeleteFunc(env, func(entry string) bool {
		return strings.HasPrefix(entry, "HOSTNAME=") ||
			strings.HasPrefix(entry, "KUBERNETES_SERVICE_") || strings.HasPrefix(entry, "KUBERNETES_PORT")
	})
}

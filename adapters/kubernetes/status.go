package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/safetext"
)

// awaitContainer waits until one of a pod's containers runs, or it is clear that
// it never will.
func (c *cluster) awaitContainer(ctx context.Context, id, container string) error {
	started := func(pod *corev1.Pod) (bool, error) {
		if err := ended(pod); err != nil {
			return false, startFailure(err)
		}
		for _, status := range containerStatuses(pod) {
			if err := stuck(status); err != nil {
				return false, err
			}
		}
		return runs(pod, container), nil
	}
	// Much that holds a pod up shows only in its events.
	errSlow := errors.New("the pod is slow to start")
	for {
		spell, cancel := context.WithTimeoutCause(ctx, c.settings.Patience, errSlow)
		err := c.followPod(spell, id, started)
		cancel()
		if !errors.Is(err, errSlow) {
			return err
		}
		// A container's own failure is about to reach its status, which says more.
		event := c.lastEvent(ctx, id)
		if event.Type == corev1.EventTypeWarning && event.Reason != "Failed" && event.Reason != "BackOff" {
			return fault.Unavailable.Errorf("the pod cannot start: %s", joinReason(event.Reason, event.Message))
		}
	}
}

// stuck returns an error if a container waits for something that needs a person.
func stuck(status corev1.ContainerStatus) error {
	waiting := status.State.Waiting
	// After "QPS exceeded" the kubelet tries again by itself.
	if waiting == nil || strings.Contains(waiting.Message, "QPS exceeded") {
		return nil
	}
	class := fault.Unavailable
	switch waiting.Reason {
	case "InvalidImageName", "CreateContainerConfigError":
		class = fault.Invalid
	case "ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull":
		if strings.Contains(waiting.Message, "not found") {
			class = fault.NotFound
		}
	case "CreateContainerError", "RunContainerError":
	default:
		return nil
	}
	hint := ""
	if status.Name == receiveContainer {
		hint = fmt.Sprintf(" (%sINIT_IMAGE sets the image of container %s)", variablePrefix, receiveContainer)
	}
	return class.Errorf("the pod cannot start: %s%s", joinReason(waiting.Reason, waiting.Message), hint)
}

// lastEvent returns the latest event of a sandbox's pod, as far as it can be read.
func (c *cluster) lastEvent(ctx context.Context, id string) (last corev1.Event) {
	var list corev1.EventList
	request := c.api.request(http.MethodGet, events).Param("fieldSelector", "involvedObject.name="+podPrefix+id)
	if err := do(ctx, request, &list); err != nil {
		c.host.Logger.Debug("cannot read a pod's events", "id", id, "error", err)
	}
	// Times are in seconds. Among equals, the list's order is that of creation.
	at := func(e corev1.Event) time.Time {
		return cmp.Or(e.LastTimestamp.Time, e.EventTime.Truncate(time.Second))
	}
	for _, event := range list.Items {
		if !at(event).Before(at(last)) {
			last = event
		}
	}
	return last
}

// ended returns why a pod's guest has ended or will never start, and otherwise nil.
// A nil pod is one that does not exist.
func ended(pod *corev1.Pod) error {
	switch {
	case pod == nil:
		return fault.NotFound.Errorf("its pod is gone")
	case pod.Status.Phase == corev1.PodFailed && pod.Status.Reason != "":
		// The pod was evicted, for example.
		return fault.Lost.Errorf("%s", joinReason(pod.Status.Reason, pod.Status.Message))
	case pod.DeletionTimestamp != nil && !awaitsSaving(pod):
		return fault.Lost.Errorf("%s", deletionReason(pod))
	}
	for _, status := range containerStatuses(pod) {
		if exit := status.State.Terminated; exit != nil && (status.Name == sandboxContainer || exit.ExitCode != 0) {
			return exitError(status.Name, exit)
		}
	}
	if pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded {
		return fault.Lost.Errorf("its pod has stopped")
	}
	return nil
}

// awaitsSaving reports whether a replica's pod has been evicted or deleted by somebody else,
// and its guest still runs so that its files can be saved.
func awaitsSaving(pod *corev1.Pod) bool {
	grace := pod.DeletionGracePeriodSeconds
	return pod.Labels[replicasLabel] != "" && grace != nil && *grace > quickGrace && runs(pod, sandboxContainer)
}

// runs reports whether one of a pod's containers does.
func runs(pod *corev1.Pod, container string) bool {
	return slices.ContainsFunc(containerStatuses(pod), func(s corev1.ContainerStatus) bool {
		return s.Name == container && s.State.Running != nil
	})
}

// deletionReason says why a pod is being deleted.
func deletionReason(pod *corev1.Pod) string {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.DisruptionTarget {
			return joinReason(condition.Reason, condition.Message)
		}
	}
	return "its pod was deleted"
}

// exitError returns an error of class Lost that says why a container has stopped. It
// prefers the guest's exit message to the runtime's reason, which is OOMKilled if any
// process of the container ever was.
func exitError(container string, exit *corev1.ContainerStateTerminated) error {
	switch {
	case container == sandboxContainer && exit.ExitCode == 1 && exit.Message != "":
		return fault.Lost.Errorf("%s", joinReason("", exit.Message))
	case exit.Reason == "OOMKilled":
		return fault.Mark(fault.Lost, fault.ErrOutOfMemory)
	}
	return fault.Lost.Errorf("container %s exited with status %d: %s",
		container, exit.ExitCode, joinReason(exit.Reason, exit.Message))
}

// startFailure rewords the end of a pod that never became a sandbox.
func startFailure(err error) error {
	if errors.Is(err, fault.Lost) || errors.Is(err, fault.NotFound) {
		return fault.Unavailable.Errorf("the pod cannot start: %s", err.Error())
	}
	return err
}

// joinReason joins Kubernetes' reason and its message, which a workload can write.
func joinReason(reason, message string) string {
	return safetext.Printable(strings.Trim(reason+": "+strings.TrimSpace(message), ": "))
}

func containerStatuses(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

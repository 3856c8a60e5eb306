package docker

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/docker/docker/api/types/container"

	"github.com/tiffin-sandbox/tiffin/adapters/internal/enforce"
	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	serve "github.com/tiffin-sandbox/tiffin/internal/guest/container"
)

// capabilities are those of confine.WorkloadCaps, and two that the guest keeps from
// the workload: SETPCAP, with which it does so, and NET_ADMIN, to capture traffic.
var capabilities = []string{
	"CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "SETGID", "SETUID", "SYS_CHROOT",
	"SETPCAP", "NET_ADMIN",
}

// readOnlyWithQuota are Docker's default read-only paths, and the files that it
// keeps outside a container's layer, where no quota covers them.
var readOnlyWithQuota = []string{
	"/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger",
	"/etc/hostname", "/etc/hosts", "/etc/resolv.conf",
}

const cpuPeriod = 100_000 // microseconds

// A plan is a container that has yet to be made.
type plan struct {
	id       string
	config   container.Config
	host     container.HostConfig
	settings serve.Settings
}

// newPlan overrides each default of an image or a daemon that would weaken a sandbox.
func (d *dockerDriver) newPlan(id string, daemon *daemon) *plan {
	p := &plan{
		id: id,
		// A daemon that stops while it starts a container can leave that running, and forget it.
		settings: serve.Settings{AwaitHost: createTimeout},
		config: container.Config{
			Labels:   map[string]string{labelOwner: d.owner, labelSandbox: id},
			Hostname: id, WorkingDir: "/", Entrypoint: []string{guestPath},
			// A bare name unsets a variable. The image's values are for the workload.
			Env:         []string{"GODEBUG", "GOGC", "GOMAXPROCS", "GOMEMLIMIT", "GOTRACEBACK"},
			Healthcheck: &container.HealthConfig{Test: []string{"NONE"}},
			// The guest ignores all other signals.
			StopSignal: "SIGKILL",
		},
		host: container.HostConfig{
			Runtime:      cmp.Or(d.runtime, daemon.DefaultRuntime),
			Init:         new(false),
			CapDrop:      []string{"ALL"},
			CapAdd:       capabilities,
			SecurityOpt:  []string{"no-new-privileges"},
			IpcMode:      container.IPCModePrivate,
			CgroupnsMode: container.CgroupnsModePrivate,
			// Docker would copy the host's name servers and search domains.
			NetworkMode:   "none",
			DNS:           []string{"127.0.0.1"},
			DNSSearch:     []string{"."},
			RestartPolicy: container.RestartPolicy{Name: container.RestartPolicyDisabled},
			// The log holds only the guest's exit message.
			LogConfig: container.LogConfig{
				Type:   "json-file",
				Config: map[string]string{"max-size": "1m", "max-file": "1"},
			},
		},
	}
	if !onHostKernel(p.host.Runtime) {
		// In gVisor, the guest has no other way to read the tags of other users' processes.
		p.host.CapAdd = append(slices.Clone(capabilities), "SYS_RESOURCE")
	}
	return p
}

// setImage fits the plan to an image's settings.
func (p *plan) setImage(img *storedImage, guest guestProgram) error {
	for volume := range img.Config.Volumes {
		if reserved(path.Join("/", volume)) {
			return fault.Unsupported.Errorf("image %s has a volume at %s, where the guest goes", img.name, volume)
		}
		if p.host.StorageOpt != nil {
			reason := fmt.Sprintf("image %s has a volume at %s, which no quota covers", img.name, volume)
			return enforce.Refuse("Disk", reason, "")
		}
	}
	if img.Config.User != "" {
		// Only then, as it makes the daemon read the sandbox's /etc/passwd for each relay.
		p.config.User = "0:0"
	}
	p.config.Cmd = p.settings.Args()
	p.host.Mounts = append(p.host.Mounts, guest.mount(true))
	return nil
}

// addLimits returns the limits that will hold, or why a required one cannot.
func (p *plan) addLimits(daemon *daemon, spec driver.Spec) (enforced driver.Limits, err error) {
	limits, required := spec.Limits, spec.Required
	can := func(field string, possible, isRequired bool, reason string) bool {
		if !possible && isRequired && err == nil {
			err = enforce.Refuse(field, reason, "")
		}
		return possible
	}
	const noCgroup = "the daemon has no cgroup for it (rootless Docker needs cgroup v2, with the controller delegated)"

	if limits.Memory != 0 && can("Memory", daemon.MemoryLimit, required.Memory != 0, noCgroup) {
		// Files in /dev/shm count as memory, and must leave room for the guest.
		p.host.Memory, p.host.MemorySwap, p.host.ShmSize = limits.Memory, limits.Memory, limits.Memory/2
		enforced.Memory = limits.Memory
	}
	if limits.CPUs != 0 && can("CPUs", daemon.CPUCfsQuota, required.CPUs != 0, noCgroup) {
		// NanoCPUs would refuse more cores than the daemon has.
		p.host.CPUPeriod, p.host.CPUQuota = cpuPeriod, max(int64(limits.CPUs*cpuPeriod), 1000)
		enforced.CPUs = max(limits.CPUs, 1000.0/cpuPeriod)
	}
	if limits.PIDs != 0 && can("PIDs", daemon.PidsLimit, required.PIDs != 0, noCgroup) &&
		can("PIDs", onHostKernel(p.host.Runtime), required.PIDs != 0,
			"the daemon cannot count processes under the runtime "+p.host.Runtime) {
		total := int64(limits.PIDs + serve.Threads)
		p.host.PidsLimit, p.config.Labels[labelPIDs] = &total, strconv.FormatInt(total, 10)
		enforced.PIDs = limits.PIDs
	}
	// A quota has a price, in readOnlyWithQuota, so the default limit sets none.
	noQuotas := daemon.whyNoQuotas()
	if required.Disk != 0 && can("Disk", noQuotas == "", true, noQuotas) {
		p.host.StorageOpt = map[string]string{"size": strconv.FormatInt(limits.Disk, 10)}
		p.host.ReadonlyPaths = readOnlyWithQuota
		enforced.Disk = limits.Disk
	}
	return enforced, err
}

// onHostKernel reports whether a runtime is known to run a container's processes
// as the host's own.
func onHostKernel(runtime string) bool {
	switch strings.TrimPrefix(runtime, "io.containerd.") {
	case "runc", "runc.v2", "crun", "youki", "nvidia":
		return true
	}
	return false
}

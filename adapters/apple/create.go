package apple

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"runtime"
	"slices"

	"github.com/tiffin-sandbox/tiffin/adapters/internal/enforce"
	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/guest/container"
)

const (
	defaultImage = "python:3.13-slim"
	minMemory    = 200 << 20
	defaultCPUs  = 4
)

// fixedFlags override each default of an image or of the user's configuration
// that would weaken a sandbox or disturb its guest.
var fixedFlags = []string{
	"--detach", "--progress", "none", "--network", "none", "--dns", "127.0.0.1",
	"--entrypoint", guestPath, "--user", "0:0", "--workdir", "/",
	"--env", "GODEBUG=", "--env", "GOGC=", "--env", "GOMAXPROCS=", "--env", "GOMEMLIMIT=", "--env", "GOTRACEBACK=",
	// These are the workload's capabilities.
	"--cap-drop", "ALL",
	"--cap-add", "CHOWN", "--cap-add", "DAC_OVERRIDE", "--cap-add", "FOWNER", "--cap-add", "FSETID",
	"--cap-add", "KILL", "--cap-add", "SETGID", "--cap-add", "SETUID", "--cap-add", "SYS_CHROOT",
	// The guest keeps these to itself, and gives up SYS_ADMIN once it has applied its restrictions.
	"--cap-add", "SETPCAP", "--cap-add", "NET_ADMIN", "--cap-add", "SYS_ADMIN",
}

func (d *appleDriver) Create(ctx context.Context, spec driver.Spec) (*driver.Machine, error) {
	if spec.Toolchains {
		return nil, &fault.Error{
			Class:  fault.Unsupported,
			Field:  "Spec.Toolchains",
			Reason: "a Mac's programs do not run on Linux",
			Hint:   "use an image that has the tools",
		}
	}
	size, err := machineSize(spec.Limits, spec.Required, runtime.NumCPU())
	if err != nil {
		return nil, err
	}
	mounts, err := d.mountFlags(ctx, spec)
	if err != nil {
		return nil, err
	}
	img, err := d.images.ForSandbox(ctx, spec, defaultImage)
	if err != nil {
		return nil, err
	}
	ref, err := d.load(ctx, img)
	if err != nil {
		return nil, err
	}

	settings := container.Settings{
		NoSetuid: slices.ContainsFunc(spec.Mounts, func(m driver.Mount) bool { return m.Writable }),
		// Apple gives a container the machine's own /dev and a writable /sys, and before
		// version 1.2 also a writable /proc/sys. No flag closes all of them. Files in
		// /dev/shm count as memory, so they must leave room for the guest.
		Restrict: &container.Restrictions{DevSize: size.Memory / 2},
	}
	args := slices.Concat([]string{
		"run", "--name", namePrefix + spec.ID, "--label", labelOwner + "=" + d.owner,
		"--platform", "linux/" + d.images.Arch,
		"--memory", fmt.Sprint(size.Memory>>20, "M"), "--cpus", fmt.Sprint(size.CPUs),
	}, fixedFlags, mounts, []string{ref}, settings.Args())
	// The first run on a Mac also fetches Apple's init image.
	if _, err := d.cli.Slow().Run(ctx, nil, args...); err != nil {
		return nil, explain("run", err)
	}
	conn, err := d.Dial(ctx, spec.ID)
	if err != nil {
		return nil, fmt.Errorf("reach the guest: %w", err)
	}
	return &driver.Machine{
		Conn: conn, Image: img.Name, Layers: img.DiffIDs(),
		Env: img.Config.Env, User: img.Config.User, Workdir: img.Config.WorkingDir,
		Isolation: driver.VirtualMachine, Enforced: size, ImageID: img.ID, KeepsDisk: true,
	}, nil
}

// machineSize returns the size of a sandbox's machine, which is all that limits it,
// on a Mac with so many cores.
func machineSize(limits, required driver.Limits, cores int) (driver.Limits, error) {
	refuse := func(field, reason, hint string) (driver.Limits, error) {
		return driver.Limits{}, enforce.Refuse(field, reason, hint)
	}
	switch {
	case required.Memory != 0 && required.Memory < minMemory:
		return refuse("Memory", "Apple's smallest machine has 200 MiB", "ask for at least that")
	case required.CPUs != math.Trunc(required.CPUs):
		return refuse("CPUs", "Apple's machines have whole cores", "ask for a whole number")
	case required.PIDs != 0:
		return refuse("PIDs", "Apple's containers have no limit on processes",
			"limit their memory, or use the docker backend")
	case required.Disk != 0:
		return refuse("Disk", "Apple's containers have no limit on their disk", "leave it unset")
	}
	return driver.Limits{
		Memory: max(cmp.Or(limits.Memory, 2<<30)>>20<<20, minMemory),
		CPUs:   min(math.Ceil(cmp.Or(limits.CPUs, defaultCPUs)), float64(cores)),
	}, nil
}

package validate

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path"
	"strings"
	"time"

	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/core/internal/network"
	"github.com/tiffin-sandbox/tiffin/core/internal/state"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// The bounds on a sandbox's limits.
const (
	MinMemory = 8 << 20
	MinDisk   = 1 << 20
	MinCPUs   = 0.01
	MaxCPUs   = 4096
	MaxPIDs   = 1 << 22
)

// Spec reports the first thing wrong with a Spec, as a *fault.Error of class Invalid
// that names the field.
func Spec(spec control.Spec) error {
	return cmp.Or(
		fault.InvalidField("Spec.Image", Text(spec.Image.String())),
		fault.InvalidField("Spec.Setup", Argument(spec.Setup)),
		fault.InvalidField("Spec.SetupFiles", checkSetupFiles(spec)),
		fault.InvalidField("Spec.Repo", checkRepo(spec.Repo)),
		fault.InvalidField("Spec.History", checkHistory(spec)),
		fault.InvalidField("Spec.Workdir", AbsolutePath(cmp.Or(spec.Workdir, wire.DefaultWorkdir))),
		fault.InvalidField("Spec.User", User(spec.User)),
		fault.InvalidField("Spec.Env", Env(spec.Env)),
		fault.InvalidField("Spec.Entrypoint", checkEntrypoint(spec.Entrypoint)),
		fault.InvalidField("Spec.Name", checkName(spec.Name)),
		fault.InvalidField("Spec.Labels", Labels(spec.Labels)),
		fault.InvalidField("Spec.Tenant", checkTenant(spec.Tenant)),
		checkMounts(spec.Mounts),
		network.CheckRules("Spec.Network", spec.Network),
		fault.InvalidField("Spec.Secrets", checkSecrets(spec.Secrets, spec.Env)),
		checkLimits(spec.Limits),
		fault.InvalidField("Spec.TTL", TTL(spec.TTL)),
		fault.InvalidField("Spec.IdleTimeout", Duration(spec.IdleTimeout)),
		fault.InvalidField("Spec.OnExpiry", checkExpiry(spec.OnExpiry)),
		fault.InvalidField("Spec.Keep", checkKeep(spec.Keep)),
		fault.InvalidField("Spec.StopOnClose", checkOwnership(spec)),
	)
}

func checkName(name string) error {
	if name == "" {
		return nil
	}
	return state.CheckName(name)
}

func checkExpiry(expiry wire.Expiry) error {
	if expiry == wire.ExpiryEnds || expiry == wire.ExpiryStops || expiry == wire.ExpiryPauses {
		return nil
	}
	return fmt.Errorf("%.40q is not %q, %q or empty", expiry, wire.ExpiryStops, wire.ExpiryPauses)
}

func checkKeep(keep time.Duration) error {
	if keep == control.KeepForever {
		return nil
	}
	return Duration(keep)
}

func checkOwnership(spec control.Spec) error {
	if spec.Ephemeral && spec.StopOnClose {
		return fault.WithHint(errors.New("an ephemeral sandbox ends instead"), "set only one")
	}
	return nil
}

func checkRepo(dir string) error {
	if dir == "" {
		return nil
	}
	info, err := statOnHost(dir)
	if err != nil {
		return err
	}
	if !info.IsDir() {
		return fmt.Errorf("%q is not a folder", dir)
	}
	return nil
}

func checkHistory(spec control.Spec) error {
	switch {
	case spec.History < control.AllHistory:
		return fmt.Errorf("%d is not a number of commits", spec.History)
	case spec.History != 0 && spec.Repo == "":
		return errors.New("there is no checkout whose history it could be")
	}
	return nil
}

func statOnHost(name string) (fs.FileInfo, error) {
	info, err := os.Stat(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%q does not exist on the host", name)
	}
	return info, err
}

func checkEntrypoint(args []string) error {
	if len(args) > 0 && args[0] == "" {
		return errors.New("its program is empty")
	}
	for _, arg := range args {
		if err := Argument(arg); err != nil {
			return err
		}
	}
	return nil
}

// checkTenant refuses the character that ends a tenant's name in a set-up's cache key.
func checkTenant(tenant string) error {
	if strings.Contains(tenant, ";") {
		return fmt.Errorf(`%.80q holds ";"`, tenant)
	}
	return nil
}

func checkMounts(mounts []driver.Mount) error {
	taken := make(map[string]bool)
	for i, mount := range mounts {
		field := fmt.Sprintf("Spec.Mounts[%d]", i)
		if err := checkMountSource(field, mount); err != nil {
			return err
		}
		if err := checkMountTarget(mount.Target, taken); err != nil {
			return fault.InvalidField(field+".Target", err)
		}
		taken[path.Clean(mount.Target)] = true
	}
	return nil
}

// checkMountSource checks whichever field of a mount says what it shows.
func checkMountSource(field string, mount driver.Mount) error {
	if mount.SubPath != "" && (mount.Volume == "" || mount.SubPath == "." || !fs.ValidPath(mount.SubPath)) {
		return fault.InvalidField(field+".SubPath", fmt.Errorf("%.200q is not a folder inside a volume", mount.SubPath))
	}
	if mount.Volume == "" {
		_, err := statOnHost(mount.Source)
		return fault.InvalidField(field+".Source", err)
	}
	if mount.Source != "" {
		both := fault.WithHint(errors.New("it takes the place of a source"), "set only one")
		return fault.InvalidField(field+".Volume", both)
	}
	return fault.InvalidField(field+".Volume", VolumeName(mount.Volume))
}

func checkMountTarget(target string, taken map[string]bool) error {
	if err := AbsolutePath(target); err != nil {
		return err
	}
	target = path.Clean(target)
	top, _, _ := strings.Cut(target[1:], "/")
	if top == "" || top == "proc" || top == "sys" || top == "dev" {
		return fault.WithHint(
			fmt.Errorf("%q belongs to the sandbox itself", target), "mount somewhere else, such as /mnt/data")
	}
	if taken[target] {
		return fmt.Errorf("%q is the target of two mounts", target)
	}
	return nil
}

func checkSecrets(secrets []control.Secret, env map[string]string) error {
	seen := make(map[string]bool)
	for _, secret := range secrets {
		if !isVariableName(secret.Name) {
			return fmt.Errorf("%.100q is not the name of a variable", secret.Name)
		}
		if _, inEnv := env[secret.Name]; inEnv || seen[secret.Name] {
			return fault.WithHint(
				fmt.Errorf("%.100q is also set as a variable or another secret", secret.Name), "give it once")
		}
		seen[secret.Name] = true
		if _, err := network.LoadSecret(secret); err != nil {
			return fmt.Errorf("%.100q %w", secret.Name, err)
		}
	}
	return nil
}

func checkLimits(limits driver.Limits) error {
	invalid := func(name, format string, args ...any) error {
		return fault.InvalidField("Spec.Limits."+name, fmt.Errorf(format, args...))
	}
	switch {
	case limits.Memory != 0 && limits.Memory < MinMemory:
		return invalid("Memory", "%d bytes is under the minimum of %d MiB", limits.Memory, MinMemory>>20)
	case limits.Disk != 0 && limits.Disk < MinDisk:
		return invalid("Disk", "%d bytes is under the minimum of %d MiB", limits.Disk, MinDisk>>20)
	case limits.CPUs != 0 && (math.IsNaN(limits.CPUs) || limits.CPUs < MinCPUs || limits.CPUs > MaxCPUs):
		return invalid("CPUs", "%v is not between %v and %v", limits.CPUs, MinCPUs, MaxCPUs)
	case limits.PIDs < 0 || limits.PIDs > MaxPIDs:
		return invalid("PIDs", "%d is not between 1 and %d", limits.PIDs, MaxPIDs)
	}
	return nil
}

// ImageConfig checks the settings that a sandbox would take from a snapshot. They may be nil.
func ImageConfig(config *driver.ImageConfig) error {
	if config == nil {
		return nil
	}
	return cmp.Or(
		fault.InvalidField("Config.WorkingDir", AbsolutePath(cmp.Or(config.WorkingDir, "/"))),
		fault.InvalidField("Config.User", User(config.User)),
		fault.InvalidField("Config.Env", Text(strings.Join(config.Env, " "))),
	)
}

func checkSetupFiles(spec control.Spec) error {
	if len(spec.SetupFiles) > 0 && spec.Setup == "" {
		return errors.New("there is no set-up script to see them")
	}
	return nil
}

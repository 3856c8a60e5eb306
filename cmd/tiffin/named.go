package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/tiffin-sandbox/tiffin/core"
)

// createOrReturn creates a sandbox, or connects to the one that already has its name. With
// mustMatch, that one gets spec's network policy, and is refused if it has other mounts,
// secrets, limits or another user: those cannot change, and must not be ignored.
func createOrReturn(ctx context.Context, client *core.Client, spec core.Spec, mustMatch bool) (*core.Sandbox, error) {
	sb, err := client.Create(ctx, spec)
	if spec.Name == "" || !errors.Is(err, core.ErrExists) {
		return sb, err
	}
	sb, err = client.Connect(ctx, spec.Name)
	if err != nil || !mustMatch {
		return sb, err
	}
	if err := conform(ctx, sb, spec); err != nil {
		return nil, errors.Join(err, sb.Close())
	}
	return sb, nil
}

// conform makes an existing sandbox as strict as spec, or says why it cannot.
func conform(ctx context.Context, sb *core.Sandbox, spec core.Spec) error {
	info, err := sb.Info(ctx)
	if err != nil {
		return err
	}
	if flag := differingFlag(info, spec); flag != "" {
		return fmt.Errorf("sandbox %s was made with another %s, which cannot change: give the same, or another --name",
			info.Name, flag)
	}
	policy := spec.Network
	for _, secret := range spec.Secrets {
		for _, host := range secret.Hosts {
			host = strings.TrimPrefix(host, "http://")
			if !strings.Contains(host, ":") {
				host += ":443"
			}
			policy.Allow = append(slices.Clip(policy.Allow), host)
		}
	}
	if !policy.IsOpen() && !info.Network.IsOpen() {
		return nil
	}
	return sb.SetNetwork(ctx, policy)
}

// differingFlag returns a flag that spec asks for and a sandbox does not have, or "".
func differingFlag(info core.Info, spec core.Spec) string {
	sameSecret := func(a, b core.Secret) bool { return a.Name == b.Name && slices.Equal(a.Hosts, b.Hosts) }
	switch {
	case !slices.EqualFunc(info.Mounts, spec.Mounts, isSameMount):
		return "--mount or --volume"
	case !slices.EqualFunc(info.Secrets, spec.Secrets, sameSecret):
		return "--secret"
	case spec.Repo != "" && info.RepoDir == "":
		return "--repo"
	case differs(spec.User, info.User):
		return "--user"
	case differs(spec.Limits.Memory, info.Limits.Memory):
		return "--memory"
	case differs(spec.Limits.CPUs, info.Limits.CPUs):
		return "--cpus"
	case differs(spec.Limits.PIDs, info.Limits.PIDs):
		return "--pids"
	case differs(spec.Limits.Disk, info.Limits.Disk):
		return "--disk"
	case differs(spec.IdleTimeout, info.IdleTimeout):
		return "--idle-timeout"
	case spec.TTL > 0 && info.ExpiresAt.IsZero():
		return "--ttl"
	}
	return ""
}

// differs reports whether a setting was asked for, and is not what a sandbox has.
func differs[T comparable](wanted, actual T) bool {
	var unset T
	return wanted != unset && wanted != actual
}

func isSameMount(a, b core.Mount) bool {
	if a.Target != b.Target || a.Writable != b.Writable || a.Volume != b.Volume {
		return false
	}
	first, firstErr := os.Stat(a.Source)
	second, secondErr := os.Stat(b.Source)
	return a.Volume != "" || firstErr == nil && secondErr == nil && os.SameFile(first, second)
}

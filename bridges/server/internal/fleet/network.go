package fleet

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/netrule"
)

// NetworkBounds are the networks that tenants may ask for.
type NetworkBounds struct {
	// Public allows the whole public internet, and so any rule for a public name.
	Public bool
	// Hosts are further rules, which tenants must write the same way.
	Hosts []string
	// Secrets are NAME@HOST, where NAME is one of the server's environment variables.
	Secrets []string
}

// Validate reports an entry that makes no sense.
func (n NetworkBounds) Validate() error {
	if err := (core.Network{Allow: n.Hosts}).Validate(); err != nil {
		return fmt.Errorf("allow.hosts: %w", err)
	}
	for _, secret := range n.Secrets {
		if name, host, _ := strings.Cut(secret, "@"); name == "" || host == "" {
			return fault.Invalid.Errorf("allow.secrets: %q is not NAME@HOST", secret)
		}
	}
	return nil
}

// SetNetwork replaces a sandbox's policy, if the new one is within the bounds.
func (t *Tenant) SetNetwork(ctx context.Context, id string, n core.Network) error {
	sb, err := t.Use(ctx, id)
	if err == nil {
		err = t.fleet.bounds.checkNetwork(n)
	}
	if err != nil {
		return err
	}
	return sb.SetNetwork(ctx, n)
}

func (b *Bounds) admitNetwork(spec *core.Spec) error {
	if b.Private {
		return nil
	}
	if spec.Setup != "" && !b.allowsRegistries() {
		return fault.Permission.Errorf(
			`a set-up script reaches the package registries, which the server does not allow (allow.hosts)`)
	}
	for _, secret := range spec.Secrets {
		for _, host := range secret.Hosts {
			if secret.Env != "" || secret.File != "" || !slices.Contains(b.Network.Secrets, secret.Name+"@"+host) {
				return fault.Permission.Errorf("the server does not allow the secret %.80q for %.200q (allow.secrets)",
					secret.Name, host)
			}
		}
	}
	return b.checkNetwork(spec.Network)
}

func (b *Bounds) allowsRegistries() bool {
	return b.Private || b.Network.Public || slices.Contains(b.Network.Hosts, "@registries")
}

func (b *Bounds) checkNetwork(n core.Network) error {
	if err := n.Validate(); err != nil {
		return err
	}
	if b.Private {
		return nil
	}
	if n.Public && !b.Network.Public {
		return fault.Permission.Errorf("the server does not allow the public network (allow.public_network)")
	}
	for _, rule := range n.Allow {
		if !b.Network.allows(rule) {
			return fault.Permission.Errorf("the server does not allow the network rule %q (allow.hosts)", rule)
		}
	}
	return nil
}

func (n NetworkBounds) allows(rule string) bool {
	// A sandbox's policy shows a secret's host with its port.
	forSecret := func(secret string) bool {
		return strings.HasSuffix(secret, "@"+rule) || strings.HasSuffix(secret+":443", "@"+rule)
	}
	return n.Public && netrule.IsPublic(rule) || slices.Contains(n.Hosts, rule) || slices.ContainsFunc(n.Secrets, forSecret)
}

// needsHandle reports whether a sandbox needs the server even while nobody uses it:
// its gateway is in the process that has a handle.
func needsHandle(info core.Info) bool { return info.Network.IsOpen() && info.State != core.Stopped }

package gateway

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"net/http"
	"slices"
	"strings"

	"github.com/tiffin-sandbox/tiffin/core/internal/network/policy"
)

// A Secret is a value, and where it may be sent.
type Secret struct {
	Name, Value string
	Hosts       []policy.Rule
}

// Placeholder returns what a sandbox sees of a secret. It depends only on the name,
// so a file that holds one still works in a fork or a snapshot.
func Placeholder(name string) string {
	sum := sha256.Sum256([]byte(name))
	return "tiffin-secret-" + hex.EncodeToString(sum[:13])
}

// secretsFor returns the secrets that may go along a route.
func (g *Gateway) secretsFor(r *route) (secrets []Secret) {
	if !r.named {
		return nil
	}
	matches := func(rule policy.Rule) bool { return rule.Matches(r.host, r.port) }
	for _, secret := range g.cfg.Secrets {
		if slices.ContainsFunc(secret.Hosts, matches) {
			secrets = append(secrets, secret)
		}
	}
	return secrets
}

// inject replaces placeholders in header, also inside Basic credentials. It returns
// the names of the secrets that it used, and each form in which a reply might echo one.
func inject(header http.Header, secrets []Secret) (used, forms []string) {
	replace := func(text string) string {
		for _, secret := range secrets {
			if placeholder := Placeholder(secret.Name); strings.Contains(text, placeholder) {
				text = strings.ReplaceAll(text, placeholder, secret.Value)
				used = append(used, secret.Name)
			}
		}
		return text
	}
	for _, values := range header {
		for i, value := range values {
			values[i] = replace(value)
		}
	}
	if scheme, encoded, _ := strings.Cut(header.Get("Authorization"), " "); strings.EqualFold(scheme, "Basic") {
		if plain, err := base64.StdEncoding.DecodeString(encoded); err == nil {
			if filled := replace(string(plain)); filled != string(plain) {
				encoded = base64.StdEncoding.EncodeToString([]byte(filled))
				header.Set("Authorization", scheme+" "+encoded)
				forms = append(forms, strings.TrimRight(encoded, "="))
			}
		}
	}
	for _, secret := range secrets {
		forms = append(forms, secret.Value)
	}
	slices.Sort(used)
	return slices.Compact(used), forms
}

// isPlain reports whether each of a route's secrets may go there without TLS.
func isPlain(r *route, secrets []Secret) bool {
	allowsPlain := func(rule policy.Rule) bool { return rule.Plain && rule.Matches(r.host, r.port) }
	return !slices.ContainsFunc(secrets, func(secret Secret) bool {
		return !slices.ContainsFunc(secret.Hosts, allowsPlain)
	})
}

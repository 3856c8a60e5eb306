// Package keyring tells which tenant an API key, or a token derived from one, stands
// for. Every protocol that the server speaks shares one ring.
package keyring

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/fleet"
)

// A Key is an API key, of which only a digest is kept.
type Key struct {
	Tenant *fleet.Tenant
	// IsOperator says that the console shows this key the sandboxes of every key.
	IsOperator bool
	digest     [sha256.Size]byte
}

// Token stands for the key, for one purpose and one sandbox. Being derived, it is
// the same after a restart and on every replica, and ends with the key.
func (k *Key) Token(purpose, id string) string {
	mac := hmac.New(sha256.New, k.digest[:])
	fmt.Fprintf(mac, "%s\x00%s", purpose, id)
	return hex.EncodeToString(mac.Sum(nil)[:20])
}

// A Ring is all the keys of a server.
type Ring []*Key

// Add puts a key on the ring, and returns it.
func (r *Ring) Add(value string, tenant *fleet.Tenant) *Key {
	key := &Key{Tenant: tenant, digest: sha256.Sum256([]byte(value))}
	*r = append(*r, key)
	return key
}

// Find returns the key with a value, or nil.
func (r Ring) Find(value string) *Key {
	digest := sha256.Sum256([]byte(value))
	return r.First(func(k *Key) bool { return hmac.Equal(k.digest[:], digest[:]) })
}

// FindToken returns the key whose token for a purpose and a sandbox this is, or nil.
func (r Ring) FindToken(purpose, id, token string) *Key {
	return r.First(func(k *Key) bool { return hmac.Equal([]byte(k.Token(purpose, id)), []byte(token)) })
}

// Strip readies a request's header for a sandbox. It removes each field that holds a
// key, or the sandbox's token for one of the purposes. It goes by value, since a service
// inside may have keys of its own under the same names.
func (r Ring) Strip(header http.Header, id string, purposes ...string) {
	isCredential := func(value string) bool {
		value = Credential(value)
		isToken := func(purpose string) bool { return r.FindToken(purpose, id, value) != nil }
		return r.Find(value) != nil || slices.ContainsFunc(purposes, isToken)
	}
	for name, values := range header {
		if slices.ContainsFunc(values, isCredential) {
			delete(header, name)
		}
	}
}

// Credential drops a scheme such as "Bearer" from a header's value. A key has no spaces.
func Credential(value string) string { return value[strings.LastIndexByte(value, ' ')+1:] }

// First returns the first key that matches, or nil.
func (r Ring) First(match func(*Key) bool) *Key {
	for _, k := range r {
		if match(k) {
			return k
		}
	}
	return nil
}

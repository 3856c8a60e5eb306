package server

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tiffin-sandbox/tiffin/bridges/internal/fleet"
	"github.com/tiffin-sandbox/tiffin/internal/guest/fault"
)

const (
	defaultKeyName = "default"
	minKeyLength   = 8
)

// keyHeaders may hold a key, besides Authorization.
var keyHeaders = []string{"X-API-Key"}

// A credential is a key, and the tenant that it stands for.
type credential struct {
	digest [sha256.Size]byte
	tenant *fleet.Tenant
}

// credentials are all the keys of a server.
type credentials []credential

// loadKeys gathers the keys. With none, it uses the one at keptPath, and makes it if
// need be.
func loadKeys(keys []Key, f *fleet.Fleet, keptPath string) (creds credentials, usedKept bool, err error) {
	if value := os.Getenv("TIFFIN_API_KEY"); value != "" {
		keys = append(slices.Clip(keys), Key{Name: defaultKeyName, Value: value})
	}
	if usedKept = len(keys) == 0; usedKept {
		if err := makeKey(keptPath); err != nil {
			return nil, false, fmt.Errorf("make an API key: %w", err)
		}
		keys = []Key{{Name: defaultKeyName, File: keptPath}}
	}
	for _, key := range keys {
		value, err := key.resolve()
		if other := creds.find(value); err == nil && other != nil && other.tenant.Name() != key.Name {
			err = fmt.Errorf("it is the same as %q", other.tenant.Name())
		}
		if err != nil {
			return nil, false, fault.Invalid.Errorf("the API key %q: %w", key.Name, err)
		}
		creds = append(creds, credential{sha256.Sum256([]byte(value)), f.Tenant(key.Name)})
	}
	return creds, usedKept, nil
}

func (k Key) resolve() (string, error) {
	value := k.Value
	switch sources := slices.DeleteFunc([]string{k.Value, k.File, k.Env}, func(s string) bool { return s == "" }); {
	case k.Name == "" || len(sources) != 1:
		return "", errors.New("give it a name, and one of value, file and env")
	case k.Env != "":
		if value = os.Getenv(k.Env); value == "" {
			return "", fmt.Errorf("%s is not set", k.Env)
		}
	case k.File != "":
		data, err := os.ReadFile(k.File)
		if err != nil {
			return "", err
		}
		value = string(data)
	}
	value = strings.TrimSpace(strings.TrimPrefix(value, "\ufeff"))
	if len(value) < minKeyLength || strings.ContainsFunc(value, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", fmt.Errorf("it must be at least %d printable ASCII characters with no space: try `openssl rand -hex 24`", minKeyLength)
	}
	return value, nil
}

// makeKey puts a new key at path, unless there is one.
func makeKey(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	key := make([]byte, 24)
	_, _ = rand.Read(key) // it never fails
	temp := path + "." + rand.Text()
	defer os.RemoveAll(temp)
	// Some versions of E2B's SDKs take only a key of this shape.
	if err := os.WriteFile(temp, fmt.Appendf(nil, "e2b_%x\n", key), 0o600); err != nil {
		return err
	}
	if err := os.Link(temp, path); !errors.Is(err, fs.ErrExist) { // another server may be first
		return err
	}
	return nil
}

// of returns the credential that a request shows, or nil.
func (c credentials) of(r *http.Request) *credential {
	if scheme, key, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return c.find(strings.TrimSpace(key))
	}
	for _, header := range keyHeaders {
		if key := r.Header.Get(header); key != "" {
			return c.find(key)
		}
	}
	return nil
}

func (c credentials) find(key string) *credential {
	digest := sha256.Sum256([]byte(key))
	return c.first(func(cred *credential) bool { return hmac.Equal(cred.digest[:], digest[:]) })
}

// withToken returns the credential whose token for a purpose and a sandbox this is.
func (c credentials) withToken(purpose, id, token string) *credential {
	return c.first(func(cred *credential) bool { return hmac.Equal([]byte(cred.token(purpose, id)), []byte(token)) })
}

func (c credentials) first(match func(*credential) bool) *credential {
	for i := range c {
		if match(&c[i]) {
			return &c[i]
		}
	}
	return nil
}

// token stands for the key, for one purpose and one sandbox. Being derived, it is
// the same after a restart and on every replica, and ends with the key.
func (c *credential) token(purpose, id string) string {
	mac := hmac.New(sha256.New, c.digest[:])
	fmt.Fprintf(mac, "%s\x00%s", purpose, id)
	return hex.EncodeToString(mac.Sum(nil)[:20])
}

package server

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/fleet"
	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/keyring"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/textfile"
)

const (
	defaultKeyName = "default"
	minKeyLength   = 8
)

// loadKeys gathers the keys. With none, it uses the one at keptPath, and makes it if
// need be.
func loadKeys(keys []Key, f *fleet.Fleet, keptPath string) (ring keyring.Ring, usedKept bool, err error) {
	if value := os.Getenv("TIFFIN_API_KEY"); value != "" {
		keys = append(slices.Clip(keys), Key{Name: defaultKeyName, Value: value})
	}
	usedKept = len(keys) == 0
	if usedKept {
		if err := makeKey(keptPath); err != nil {
			return nil, false, fmt.Errorf("make an API key: %w", err)
		}
		keys = []Key{{Name: defaultKeyName, File: keptPath}}
	}
	for _, key := range keys {
		value, err := key.resolve()
		if other := ring.Find(value); err == nil && other != nil && other.Tenant.Name() != key.Name {
			err = fmt.Errorf("it is the same as %q", other.Tenant.Name())
		}
		if err != nil {
			return nil, false, fault.Invalid.Errorf("the API key %q: %w", key.Name, err)
		}
		ring.Add(value, f.Tenant(key.Name)).IsOperator = key.Operator
	}
	return ring, usedKept, nil
}

func (k Key) resolve() (string, error) {
	value := k.Value
	switch sources := slices.DeleteFunc([]string{k.Value, k.File, k.Env}, func(s string) bool { return s == "" }); {
	case k.Name == "" || len(sources) != 1:
		return "", errors.New("give it a name, and one of value, file and env")
	case k.Env != "":
		value = os.Getenv(k.Env)
		if value == "" {
			return "", fmt.Errorf("%s is not set", k.Env)
		}
	case k.File != "":
		data, err := os.ReadFile(k.File)
		if err != nil {
			return "", err
		}
		value = textfile.Decode(data)
	}
	value = strings.TrimSpace(value)
	if len(value) < minKeyLength || strings.ContainsFunc(value, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", fmt.Errorf(
			"it must be at least %d printable ASCII characters with no space: try `openssl rand -hex 24`", minKeyLength)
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
	_, _ = rand.Read(key) // This never fails.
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

// shownKey returns the API key that a request shows, if any.
func shownKey(r *http.Request) string {
	if scheme, key, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(key)
	}
	return r.Header.Get("X-API-Key")
}

package engine

import (
	"crypto/sha256"
	"fmt"
	"testing"

	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/testing/fakedriver"
)

// The names are those under which released versions have cached their results.
func TestSetupNames(t *testing.T) {
	e := openFake(t, &fakedriver.Driver{Backend: "local"})
	for hashed, spec := range map[string]control.Spec{
		`"local" "" false "make"`:             {Setup: "make"},
		`"local" "host" true "make"`:          {Setup: "make", Image: driver.ParseImage("host"), Toolchains: true},
		`"local" "alpine" false ": ab; make"`: {Setup: "make", Image: driver.ParseImage("alpine"), Tenant: "ab"},
	} {
		sum := sha256.Sum256([]byte(hashed))
		if got, err := e.setupName(t.Context(), spec); err != nil || got != fmt.Sprintf("setup-%x", sum[:8]) {
			t.Errorf("%+v is named %s (%v), which is not the hash of %s", spec, got, err, hashed)
		}
	}
}

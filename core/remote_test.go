package core_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/tiffin-sandbox/tiffin/core"
)

func TestAServerIsNeverIgnored(t *testing.T) {
	t.Setenv("TIFFIN_BACKEND", "")
	t.Setenv("TIFFIN_URL", "http://127.0.0.1:1")
	_, err := core.Open(t.Context(), core.Options{Home: t.TempDir()})
	if !errors.Is(err, core.ErrUnavailable) || !strings.Contains(err.Error(), "import adapters/remote") {
		t.Errorf("got %v, want to hear that the remote backend is missing", err)
	}
}

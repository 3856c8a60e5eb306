package kubernetes_test

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/tiffin-sandbox/tiffin/adapters/kubernetes"
	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/testing/testrig"
)

// newGroup returns settings for a group that no other test has.
func newGroup() kubernetes.Adapter {
	return kubernetes.Adapter{Group: strings.ToLower(rand.Text())}
}

// machine returns a client with a state folder of its own. When the test ends, the
// group's sandboxes are killed.
func machine(t *testing.T, adapter kubernetes.Adapter) *core.Client {
	t.Helper()
	opts := core.Options{Adapter: adapter, Home: t.TempDir()}
	client := must(core.Open(t.Context(), opts))(t)
	t.Cleanup(func() {
		ctx := context.Background()
		ok(t, client.Close()) // The test may have closed it already, so another does the rest.
		last := must(core.Open(ctx, opts))(t)
		infos, err := last.List(ctx, nil)
		for _, info := range infos {
			err = errors.Join(err, last.Kill(ctx, info.ID))
		}
		if err := errors.Join(err, last.Close()); err != nil {
			t.Errorf("clean up: %v", err)
		}
	})
	return client
}

// kubectl runs kubectl with the same rights as Tiffin, and returns what it prints.
func kubectl(t *testing.T, args ...string) string {
	t.Helper()
	args = append([]string{"--cache-dir", t.TempDir()}, args...)
	cmd := exec.CommandContext(t.Context(), testrig.KubernetesSetting(t, "TIFFIN_TEST_KUBECTL"), args...)
	cmd.Stderr = os.Stderr
	return string(must(cmd.Output())(t))
}

// sh returns what a script prints on both streams.
func sh(t *testing.T, sb *core.Sandbox, script string) string {
	t.Helper()
	res := must(sb.Commands.Run(t.Context(), core.Shell(script)))(t)
	return res.Stdout + res.Stderr
}

// must takes a call's results, and gives the value or ends the test.
func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		ok(t, err)
		return value
	}
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func errOf[T any](_ T, err error) error { return err }

func wantError(t *testing.T, err, class error, words ...string) {
	t.Helper()
	if !errors.Is(err, class) {
		t.Errorf("got error %v, want one of class %q", err, class)
		return
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("error %q lacks %q", err, word)
		}
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

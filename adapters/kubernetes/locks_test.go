package kubernetes

import (
	"crypto/rand"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/filelock"
	"github.com/tiffin-sandbox/tiffin/internal/shared"
	"github.com/tiffin-sandbox/tiffin/internal/testing/testrig"
)

// twoStores returns the stores of two replicas in the rig's cluster.
func twoStores(t *testing.T) (first, second store) {
	testrig.Kubernetes(t)
	adapter := Adapter{Group: strings.ToLower(rand.Text()), Registry: testrig.KubernetesRepository(t)}
	open := func() store {
		d, err := adapter.Open(t.Context(), driver.Host{Home: t.TempDir(), Logger: slog.New(slog.DiscardHandler)})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = d.Close() })
		return d.(*replica).store
	}
	return open(), open()
}

func wantErr(t *testing.T, what string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func TestSwapLosesToAnotherWrite(t *testing.T) {
	first, second := twoStores(t)
	doc, err := first.Swap(shared.Document{Key: "a/b", Data: []byte("1")})
	wantErr(t, "creating", err, nil)
	_, err = second.Swap(shared.Document{Key: "a/b"})
	wantErr(t, "creating again", err, shared.ErrConflict)
	wantErr(t, "replacing", second.Put("a/b", []byte("2")), nil)
	_, err = first.Swap(doc)
	wantErr(t, "swapping an old version", err, shared.ErrConflict)
	wantErr(t, "deleting", second.Delete("a/b"), nil)
	_, err = first.Swap(doc)
	wantErr(t, "swapping what is gone", err, shared.ErrConflict)
}

func TestLockOfAStalledReplica(t *testing.T) {
	stalled, other := twoStores(t)
	unlock, err := stalled.TryLock("s1")
	wantErr(t, "locking", err, nil)
	_, err = other.TryLock("s1")
	wantErr(t, "locking what is held", err, filelock.ErrBusy)

	// Its last renewal is made too old, again if another should come before the takeover.
	frozen, past := stalled.current, time.Now().Add(-leaseDuration)
	for err = filelock.ErrBusy; errors.Is(err, filelock.ErrBusy); _, err = other.TryLock("s1") {
		patch := other.locks.api.request(http.MethodPatch, leases).Name(frozen.name).
			SetHeader("Content-Type", "application/merge-patch+json").
			Body([]byte(`{"spec":{"renewTime":"` + past.UTC().Format(metav1.RFC3339Micro) + `"}}`))
		wantErr(t, "ageing the session", do(t.Context(), patch, nil), nil)
	}
	wantErr(t, "taking the lock over", err, nil)
	for frozen.isSure() { // until its next renewal
		time.Sleep(50 * time.Millisecond)
	}

	wantErr(t, "writing what the lock guards", stalled.Put("sandboxes/s1.json", nil), driver.ErrUnavailable)
	wantErr(t, "writing something else", stalled.Put("sandboxes/s2.json", nil), nil)
	unlock()
	_, err = stalled.TryLock("s1")
	wantErr(t, "locking what the other now holds", err, filelock.ErrBusy)
	_, err = stalled.TryLock("s2")
	wantErr(t, "locking in a new session", err, nil)
	wantErr(t, "writing in a new session", stalled.Put("sandboxes/s2.json", nil), nil)
}

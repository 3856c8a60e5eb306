package kubernetes_test

import (
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/tiffin-sandbox/tiffin/adapters/kubernetes"
	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/testing/testrig"
)

// An outage fails one request for Secrets.
type outage struct {
	http.RoundTripper
	// countdown reaches zero at the request that fails.
	countdown *atomic.Int32
}

func (o outage) RoundTrip(r *http.Request) (*http.Response, error) {
	if strings.Contains(r.URL.Path, "/secrets") && o.countdown.Add(-1) == 0 {
		return nil, errors.New("the cluster is away")
	}
	return o.RoundTripper.RoundTrip(r)
}

// testFailedRequests has each request of a call fail in turn. The call may fail, but not lie.
func testFailedRequests(t *testing.T, group kubernetes.Adapter, image string) {
	var countdown atomic.Int32
	healthy, ctx := machine(t, group), t.Context()
	group.Namespace = "tiffin"
	group.Config = must(clientcmd.BuildConfigFromFlags("", testrig.KubernetesSetting(t, "TIFFIN_TEST_KUBECONFIG")))(t)
	group.Config.Wrap(func(next http.RoundTripper) http.RoundTripper { return outage{next, &countdown} })
	client := machine(t, group)
	eachFailure := func(call func() error) {
		for n := int32(1); ; n++ {
			countdown.Store(n)
			err := call()
			if countdown.Swap(0) > 0 { // The call made fewer requests than that.
				ok(t, err)
				return
			}
			if err != nil && !errors.Is(err, core.ErrUnavailable) {
				t.Errorf("when request %d fails: %v", n, err)
			}
		}
	}

	id := must(healthy.Create(ctx, core.Spec{Image: image, Name: "work"}))(t).ID()
	sb := must(client.Connect(ctx, id))(t)
	must(sb.Snapshot(ctx, core.SnapshotOptions{Name: "ready"}))(t)
	eachFailure(func() error {
		_, err := sb.Snapshot(ctx, core.SnapshotOptions{Name: "ready", Replace: true})
		must(healthy.Snapshot(ctx, "ready"))(t)
		return err
	})
	eachFailure(func() error {
		snapshots, err := client.Snapshots(ctx)
		equal(t, "an empty list with no error", err == nil && len(snapshots) == 0, false)
		return err
	})
	sh(t, sb, "echo kept >note")
	ok(t, sb.Stop(ctx))
	eachFailure(func() error {
		swept, err := client.Prune(ctx)
		equal(t, "swept", len(swept), 0)
		return err
	})
	equal(t, "the file", sh(t, must(healthy.Connect(ctx, "work"))(t), "cat note"), "kept\n")
	equal(t, "the trail", commandsIn(must(healthy.Audit(ctx, id))(t))[0], "echo kept >note")
}

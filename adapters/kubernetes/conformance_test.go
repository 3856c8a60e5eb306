package kubernetes_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"testing"

	"go.uber.org/goleak"

	"github.com/tiffin-sandbox/tiffin/adapters/kubernetes"
	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/core/drivertest"
	"github.com/tiffin-sandbox/tiffin/internal/testing/leaks"
	"github.com/tiffin-sandbox/tiffin/internal/testing/serverrig"
	"github.com/tiffin-sandbox/tiffin/internal/testing/testrig"
)

// perHome gives each state folder a group of its own, as the suite expects.
type perHome struct{ kubernetes.Adapter }

func (a perHome) Open(ctx context.Context, host driver.Host) (driver.Driver, error) {
	a.Group = fmt.Sprintf("%.8x", sha256.Sum256([]byte(host.Home)))
	return a.Adapter.Open(ctx, host)
}

// client-go's heartbeat outlasts its stream by a beat, and for good if the last write
// timed out. A stream that is left open still shows, by its other goroutines.
var heartbeat = goleak.IgnoreAnyFunction("k8s.io/client-go/tools/remotecommand.(*heartbeat).start")

const podFeatures = drivertest.AllFeatures &^
	(drivertest.PIDLimit | drivertest.DiskLimit | drivertest.Mounts | drivertest.WritableMounts)

func TestConformance(t *testing.T) {
	testrig.Kubernetes(t)
	run := func(t *testing.T, adapter kubernetes.Adapter, opts drivertest.Options) {
		earlier := goleak.IgnoreCurrent()
		t.Cleanup(func() { leaks.Check(t, earlier, heartbeat) }) // It runs after any server has ended.
		opts.ImageEnv, opts.Require = testrig.ImageEnv, podFeatures
		drivertest.Run(t, perHome{adapter}, opts)
	}
	busybox := testrig.KubernetesImage(t, testrig.BusyBoxImage(t))
	replica := kubernetes.Adapter{Registry: testrig.KubernetesRepository(t), QPS: -1}

	t.Run("debian", func(t *testing.T) {
		run(t, kubernetes.Adapter{}, drivertest.Options{Image: testrig.KubernetesImage(t, testrig.DebianImage(t))})
	})
	const notOnDisk = "it reads the state directory, and TestReplicas reads the cluster instead"
	skip := map[string]string{"audit/no secrets": notOnDisk, "audit/a typed secret": notOnDisk}
	t.Run("replica", func(t *testing.T) { run(t, replica, drivertest.Options{Image: busybox, Skip: skip}) })
	t.Run("through a server", func(t *testing.T) {
		skip := maps.Clone(skip)
		maps.Copy(skip, serverrig.NotThroughServer)
		const noSweeping = "a pod needs a sweep for this, and a server sweeps by itself"
		skip["stop/idle"], skip["stop/killed guest"] = noSweeping, noSweeping
		run(t, replica, drivertest.Options{Image: busybox, Open: serverrig.OpenRemote, Skip: skip})
	})
}

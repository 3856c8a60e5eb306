package kubernetes_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tiffin-sandbox/tiffin/adapters/remote"
	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/testing/testrig"
)

var clients = flag.Int("clients", 2, "how many clients TestDeployment keeps at work")

// ownPort is that of whichever replica holds a sandbox's gateway.
const ownPort = "host.tiffin.internal:8080"

// TestDeployment keeps clients at work while each replica is killed and a node is drained.
func TestDeployment(t *testing.T) {
	testrig.Kubernetes(t)
	image, ctx := testrig.KubernetesImage(t, testrig.BusyBoxImage(t)), t.Context()
	d := deploy(t, image)
	first := slices.Clone(*d.replicas.Load())

	// This one never stops by itself, so only the drain can save its file.
	spec := core.Spec{Image: image, Name: "bystander", Network: core.Network{Allow: []string{ownPort}}}
	sh(t, must(connect(t, "http://"+first[0].address).Create(ctx, spec))(t), "echo unsaved >note")
	crew := startCrew(t, d.url, image)
	for _, replica := range first {
		crew.awaitProgress()
		d.kill(replica)
	}
	crew.awaitProgress()

	// Neither of the replicas that there are now has ever been asked about the bystander.
	bystander := must(connect(t, d.url).Connect(ctx, "bystander"))(t)
	const fetch = "timeout 60 wget -q -O /dev/null http://" + ownPort + "/healthz && echo reached"
	equal(t, "its network", sh(t, bystander, fetch), "reached\n")
	nodeOfBystander := []string{"get", "pod", "tiffin-" + bystander.ID(), "--output=jsonpath={.spec.nodeName}"}
	equal(t, "its node", d.admin(nodeOfBystander...), "spare")

	d.admin("drain", "spare", "--delete-emptydir-data", "--force")
	d.awaitReplicas()
	crew.awaitProgress()
	crew.stop()

	client := connect(t, d.url)
	bystander = must(client.Connect(ctx, "bystander"))(t)
	reason := must(bystander.Info(ctx))(t).LastStop.Reason
	equal(t, "why it stopped: "+reason, strings.Contains(reason, "Eviction"), true)
	equal(t, "its file and network", sh(t, bystander, "cat note; "+fetch), "unsaved\nreached\n")
	equal(t, "its new node", d.admin(nodeOfBystander...), "rig")
	equal(t, "its trail", commandsIn(must(bystander.Audit(ctx))(t))[0], "echo unsaved >note")
	for _, w := range crew.workers {
		w.verify(t, client)
	}
	crew.report()
	checkQuota(t, d, image)
}

// checkQuota has each replica try for the key's last sandbox at once.
func checkQuota(t *testing.T, d *deployment, image string) {
	var refused atomic.Int32
	var creating sync.WaitGroup
	for _, replica := range *d.replicas.Load() {
		client := connect(t, "http://"+replica.address)
		creating.Go(func() {
			_, err := client.Create(t.Context(), core.Spec{Image: image})
			if errors.Is(err, core.ErrLimit) {
				refused.Add(1)
			} else if err != nil {
				t.Error(err)
			}
		})
	}
	creating.Wait()
	equal(t, "creates refused", refused.Load(), 1)
}

func connect(t *testing.T, url string) *core.Client {
	t.Helper()
	client := must(core.Open(t.Context(), core.Options{Adapter: remote.Adapter{URL: url, APIKey: deployedKey}}))(t)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// A crew is workers that run until it is stopped.
type crew struct {
	t       *testing.T
	workers []*worker
	began   time.Time
	stop    func()
}

func startCrew(t *testing.T, url, image string) *crew {
	c := &crew{t: t}
	for i := range *clients {
		sb := must(connect(t, url).Create(t.Context(), core.Spec{Image: image, Name: fmt.Sprint("worker-", i)}))(t)
		c.workers = append(c.workers, &worker{sb: sb, snapshots: make(map[string]int)})
	}
	var isOver atomic.Bool
	var running sync.WaitGroup
	for _, w := range c.workers {
		running.Go(func() {
			for !isOver.Load() && !t.Failed() {
				w.round(t)
			}
		})
	}
	c.began = time.Now()
	c.stop = func() {
		isOver.Store(true)
		running.Wait()
	}
	t.Cleanup(c.stop)
	return c
}

// awaitProgress waits until each worker has finished another round with no failure.
func (c *crew) awaitProgress() {
	c.t.Helper()
	var before []int32
	for _, w := range c.workers {
		before = append(before, w.cleanRounds.Load())
	}
	for i, w := range c.workers {
		eventually(c.t, "a worker makes progress", func() bool { return w.cleanRounds.Load() > before[i] })
	}
}

func (c *crew) report() {
	var commands, snapshots, stops, failures int
	for _, w := range c.workers {
		commands, snapshots = commands+len(w.acknowledged), snapshots+len(w.snapshots)
		stops, failures = stops+w.stops, failures+w.failures
	}
	c.t.Logf("%d clients for %s: %d commands, %d snapshots and %d stops were acknowledged, and %d calls failed",
		len(c.workers), time.Since(c.began).Round(time.Second), commands, snapshots, stops, failures)
}

// A worker appends lines to a file in its sandbox, and remembers what it was told had happened.
type worker struct {
	sb          *core.Sandbox
	cleanRounds atomic.Int32

	attempts        int
	acknowledged    []string
	snapshots       map[string]int // by id, how many of the lines each must have
	lastSnapshot    string
	stops, failures int
}

func appendLine(line string) string { return "echo " + line + " >>lines" }

// round runs commands, the first of which wakes the sandbox, takes a snapshot and stops it.
func (w *worker) round(t *testing.T) {
	ctx, failures := context.WithoutCancel(t.Context()), w.failures
	for range 20 {
		w.attempts++
		line := fmt.Sprint("line-", w.attempts)
		res, err := w.sb.Commands.Run(ctx, core.Shell(appendLine(line)))
		if w.worked(t, err) && res.ExitCode == 0 {
			w.acknowledged = append(w.acknowledged, line)
		}
	}
	snapshot, err := w.sb.Snapshot(ctx, core.SnapshotOptions{})
	if w.worked(t, err) {
		w.snapshots[snapshot.ID], w.lastSnapshot = len(w.acknowledged), snapshot.ID
	}
	if w.worked(t, w.sb.Stop(ctx)) {
		w.stops++
	}
	if w.failures == failures {
		w.cleanRounds.Add(1)
	}
}

// worked reports whether a call did. It may fail only because its replica or its node went.
func (w *worker) worked(t *testing.T, err error) bool {
	if err == nil {
		return true
	}
	w.failures++
	if !errors.Is(err, core.ErrUnavailable) && !errors.Is(err, core.ErrStopped) {
		t.Errorf("sandbox %s: %v", w.sb.ID(), err)
	}
	time.Sleep(200 * time.Millisecond)
	return false
}

func (w *worker) verify(t *testing.T, client *core.Client) {
	ctx := t.Context()
	sb := must(client.Connect(ctx, w.sb.ID()))(t)
	checkLines := func(what string, want []string) {
		count := make(map[string]int)
		for line := range strings.FieldsSeq(sh(t, sb, "cat lines")) {
			count[line]++
			equal(t, "runs of "+line, count[line], 1)
		}
		for _, line := range want {
			equal(t, line+" in "+what, count[line], 1)
		}
	}
	checkLines("the sandbox", w.acknowledged)

	recorded := commandsIn(must(sb.Audit(ctx))(t))
	for _, line := range w.acknowledged {
		equal(t, line+" in the trail", slices.Contains(recorded, appendLine(line)), true)
	}
	for id := range w.snapshots {
		must(client.Snapshot(ctx, id))(t)
	}
	ok(t, sb.Rollback(ctx, w.lastSnapshot))
	checkLines("the last snapshot", w.acknowledged[:w.snapshots[w.lastSnapshot]])
}

// Package drivertest is the conformance suite for adapters. One call checks that
// a runtime keeps every promise of package core, isolates its sandboxes and
// leaves nothing behind:
//
//	func TestConformance(t *testing.T) {
//		drivertest.Run(t, mine.Adapter{}, drivertest.Options{Image: "busybox"})
//	}
//
// Each check is a subtest named topic/check, for go test's -run flag.
package drivertest

import (
	"context"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/core/driver"
)

// Options adjust Run.
type Options struct {
	// Image is what the sandboxes boot. It needs a POSIX sh, the common tools that
	// BusyBox has, either nc or bash, and root as its user. The default is the
	// backend's.
	Image string
	// ImageEnv holds variables that Image sets, which commands must then see.
	ImageEnv map[string]string

	// Require holds the features that must work here. A backend may refuse any
	// other with ErrUnsupported, and its checks are then skipped.
	Require Feature

	// Parallel is how many checks run at once. The default is 8.
	Parallel int

	// Open, if not nil, takes the place of core.Open. It is for checking something that stands
	// between a client and the adapter, such as a server, which must last until the test ends.
	Open func(*testing.T, core.Options) (*core.Client, error)
	// Skip names the checks that cannot hold through Open, as topic/check, each with the reason.
	Skip map[string]string
}

// open opens a client for a test.
func (o *Options) open(t *testing.T, opts core.Options) (*core.Client, error) {
	if o.Open != nil {
		return o.Open(t, opts)
	}
	return core.Open(t.Context(), opts)
}

// A Feature is something that a backend or a machine may lack. Combine them with |.
type Feature uint

// The features.
const (
	MemoryLimit Feature = 1 << iota
	CPULimit
	PIDLimit
	DiskLimit
	// Users is acting as someone other than the sandbox's root.
	Users
	// Mounts is showing the host's files read-only.
	Mounts
	// WritableMounts is letting a sandbox change the host's files.
	WritableMounts
	// Volumes is keeping named volumes.
	Volumes

	// AllFeatures includes those that later releases add.
	AllFeatures = ^Feature(0)
)

const (
	// defaultParallel is how many checks run at once unless Options says otherwise.
	defaultParallel = 8
	// timeLimit bounds one check. Only a check that fails waits this long.
	timeLimit = 3 * time.Minute
)

// A check is one subtest.
type check struct {
	name string
	run  func(*harness)
}

// topics are the groups of checks. Those that spend the most time waiting start first.
var topics = []struct {
	name   string
	checks []check
}{
	{"lifetime", lifetimeChecks},
	{"stop", stopChecks},
	{"sweep", sweepChecks},
	{"limits", limitChecks},
	{"lifecycle", lifecycleChecks},
	{"isolation", isolationChecks},
	{"drops", dropChecks},
	{"commands", commandChecks},
	{"output", outputChecks},
	{"background", backgroundChecks},
	{"shells", shellChecks},
	{"code", codeChecks},
	{"files", fileChecks},
	{"edit", editChecks},
	{"find", findChecks},
	{"trees", treeChecks},
	{"access", accessChecks},
	{"volumes", volumeChecks},
	{"entrypoint", entrypointChecks},
	{"audit", auditChecks},
	{"snapshots", snapshotChecks},
	{"ports", portChecks},
	{"network", networkChecks},
}

// A suite is one call of Run.
type suite struct {
	adapter driver.Adapter
	opts    Options
	// test is the name of the test that called Run.
	test string

	// The checks that can share a state directory, a client or a sandbox use these.
	home   *home
	client *core.Client
	shared *core.Sandbox
	// slots holds a value for each check that is running.
	slots chan struct{}
}

// Run checks an adapter against its real runtime, and returns when all checks
// are done. It works in state directories of its own, and fails if the driver lists
// a sandbox or a directory holds anything of one at the end.
//
// Some checks need a client in another process. For those, Run starts the test
// binary again with only the calling test selected, and kills it once it has
// reached Run and made a sandbox. So a test that starts a runtime must put its
// address in the environment, and use that address when it is already there.
func Run(t *testing.T, adapter driver.Adapter, opts Options) {
	t.Helper()
	request := os.Getenv(requestVariable)
	if request != "" {
		serveChildRequest(t, adapter, opts, request)
		return
	}
	if opts.Parallel <= 0 {
		opts.Parallel = defaultParallel
	}
	s := &suite{adapter: adapter, opts: opts, test: t.Name(), slots: make(chan struct{}, opts.Parallel)}
	s.home = newHome(t, adapter)
	defer s.home.close(t)

	var err error
	s.client, err = opts.open(t, core.Options{Adapter: adapter, Home: s.home.dir})
	if err != nil {
		t.Fatal(err)
	}
	defer s.client.Close()

	// The first sandbox may have to build the guest and fetch the image, which is
	// not to count against any check's time limit.
	s.shared, err = s.client.Create(t.Context(), core.Spec{Image: opts.Image})
	if err != nil {
		t.Fatal(err)
	}
	s.home.add(s.shared.ID())
	defer func() {
		if err := s.shared.Kill(t.Context()); err != nil {
			t.Error(err)
		}
	}()

	// Most checks wait rather than work, so they do not use t.Parallel, which
	// would run only as many as there are cores.
	var running sync.WaitGroup
	for _, topic := range topics {
		started := make(chan struct{})
		allStarted := sync.OnceFunc(func() { close(started) })
		running.Go(func() {
			defer allStarted() // The -run flag may leave the topic out.
			t.Run(topic.name, func(t *testing.T) { s.runChecks(t, topic.name, topic.checks, allStarted) })
		})
		<-started
	}
	running.Wait()
}

// runChecks starts each check as a slot comes free, and waits for them all.
func (s *suite) runChecks(t *testing.T, topic string, checks []check, allStarted func()) {
	var running sync.WaitGroup
	for _, c := range checks {
		s.slots <- struct{}{}
		running.Go(func() {
			defer func() { <-s.slots }()
			t.Run(c.name, func(t *testing.T) {
				if reason, ok := s.opts.Skip[topic+"/"+c.name]; ok {
					t.Skip(reason)
				}
				s.runCheck(t, c)
			})
		})
	}
	allStarted()
	running.Wait()
}

// runCheck runs one check. Its context lasts until its clean-up is done.
func (s *suite) runCheck(t *testing.T, c check) {
	ctx, cancel := context.WithTimeout(context.Background(), timeLimit)
	t.Cleanup(cancel)
	c.run(&harness{T: t, ctx: ctx, suite: s, client: s.client, home: s.home})
}

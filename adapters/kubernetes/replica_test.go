package kubernetes_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/tiffin-sandbox/tiffin/adapters/kubernetes"
	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/testing/testrig"
)

// TestReplicas checks that clients with a registry, and a state folder each, act as one.
func TestReplicas(t *testing.T) {
	testrig.Kubernetes(t)
	image := testrig.KubernetesImage(t, testrig.BusyBoxImage(t))
	var running sync.WaitGroup // these mostly wait, so more run at once than there are cores
	for name, test := range map[string]func(*testing.T, kubernetes.Adapter, string){
		"stopped on another":   testStoppedOnAnother,
		"prepared environment": testPreparedEnvironment,
		"one trail":            testOneTrail,
		"long trail":           testLongTrail,
		"beside other clients": testBesideOtherClients,
		"no secrets":           testNoSecretsInTheCluster,
		"failed requests":      testFailedRequests,
		"bad registry":         testBadRegistry,
	} {
		group := newGroup()
		group.Registry, group.QPS = testrig.KubernetesRepository(t), -1
		running.Go(func() { t.Run(name, func(t *testing.T) { test(t, group, image) }) })
	}
	running.Wait()
}

// tags returns those of a repository.
func tags(t *testing.T, repository string) []string {
	t.Helper()
	return must(remote.List(must(name.NewRepository(repository))(t), remote.WithContext(t.Context())))(t)
}

func testStoppedOnAnother(t *testing.T, group kubernetes.Adapter, image string) {
	here, there, ctx := machine(t, group), machine(t, group), t.Context()
	checkout := t.TempDir()
	ok(t, os.WriteFile(filepath.Join(checkout, "main.go"), []byte("old\n"), 0o644))
	spec := core.Spec{Image: image, Name: "work", Repo: checkout, Env: map[string]string{"MODE": "dev"}}
	made := must(here.Create(ctx, spec))(t)
	sh(t, made, "echo first >main.go")
	checkpoint := must(made.Checkpoint(ctx))(t)
	sh(t, made, "echo second >main.go")
	ok(t, made.Stop(ctx))
	ok(t, here.Close())
	ok(t, os.RemoveAll(here.Home()))

	wantError(t, errOf(there.Create(ctx, spec)), core.ErrExists, made.ID())
	found := must(there.Connect(ctx, "work"))(t)
	equal(t, "the file and the variable", sh(t, found, "cat main.go; echo $MODE"), "second\ndev\n")
	ok(t, found.Rollback(ctx, checkpoint.ID))
	var patch strings.Builder
	ok(t, found.Patch(ctx, &patch, core.PatchOptions{}))
	equal(t, "the patch is of the checkpoint", strings.Contains(patch.String(), "-old\n+first\n"), true)

	ok(t, found.Kill(ctx))
	must(there.Prune(ctx))(t)
	equal(t, "tags left", fmt.Sprint(tags(t, group.Registry)), "[]")
	ok(t, there.Close())
	left := kubectl(t, "get", "secrets,leases,pods", "--output=name", "--selector=tiffin.sandbox/replicas="+group.Group)
	equal(t, "objects left", left, "")
}

func testPreparedEnvironment(t *testing.T, group kubernetes.Adapter, image string) {
	here, there, ctx := machine(t, group), machine(t, group), t.Context()
	spec := core.Spec{Image: image, Setup: "head -c 12000000 /dev/urandom >/deps; mkdir /lib2; touch /lib2/a"}
	const describe = "md5sum /deps"
	first := must(here.Create(ctx, spec))(t)
	want := sh(t, first, describe)
	ok(t, first.Kill(ctx))

	second := must(there.Create(ctx, spec))(t)
	equal(t, "the set-up ran once", sh(t, second, describe), want)
	pulled := kubectl(t, "get", "pod", "tiffin-"+second.ID(), "--output=jsonpath={.spec.containers[0].image}")
	equal(t, "the node pulls it", strings.HasPrefix(pulled, group.Registry+"@"), true)
	equal(t, "changes", len(must(second.Diff(ctx))(t)), 0)
	wantError(t, errOf(here.Create(ctx, core.Spec{Image: pulled})), core.ErrPermission, "every sandbox")

	equal(t, "moving a prepared folder", sh(t, second, "mv /lib2 /lib3"), "")
	ok(t, second.Stop(ctx))
	woken := must(here.Start(ctx, second.ID()))(t)
	equal(t, "after a wake", sh(t, woken, describe+"; ls -d /lib[23]/a"), want+"/lib3/a\n")

	ok(t, woken.Kill(ctx))
	must(there.Prune(ctx))(t)
	equal(t, "tags left", fmt.Sprint(tags(t, group.Registry)), "[]")
}

// commandsIn returns the scripts of a trail's commands.
func commandsIn(events []core.Event) []string {
	var scripts []string
	for _, event := range events {
		if event.Kind == core.EventCommand {
			scripts = append(scripts, event.Script)
		}
	}
	return scripts
}

func testOneTrail(t *testing.T, group kubernetes.Adapter, image string) {
	const writers, each = 4, 15
	clients, ctx := []*core.Client{machine(t, group), machine(t, group)}, t.Context()
	id := must(clients[0].Create(ctx, core.Spec{Image: image}))(t).ID()
	padding := strings.Repeat("x", 1000) // so that the writers also race to move lines to the registry
	var running sync.WaitGroup
	for writer := range writers {
		sb := must(clients[writer%2].Connect(ctx, id))(t)
		running.Go(func() {
			for i := range each {
				if _, err := sb.Commands.Run(ctx, core.Shell(fmt.Sprint(": ", writer, i, " ", padding))); err != nil {
					t.Error(err)
				}
			}
		})
	}
	running.Wait()
	ok(t, clients[1].Kill(ctx, id))

	events := must(machine(t, group).Audit(ctx, id))(t)
	next := make([]int, writers)
	for _, script := range commandsIn(events) {
		var writer, i int
		must(fmt.Sscanf(script, ": %d %d", &writer, &i))(t)
		equal(t, "a writer's next command", i, next[writer])
		next[writer]++
	}
	equal(t, "commands by writer", fmt.Sprint(next), fmt.Sprint([]int{each, each, each, each}))
	equal(t, "pins", len(tags(t, group.Registry)), 1)

	middle, after := len(events)/2, 0
	for event, err := range clients[0].AuditAfter(ctx, id, events[middle].Cursor) {
		ok(t, err)
		after++
		equal(t, "the cursor of a later event", event.Cursor, events[middle+after].Cursor)
	}
	equal(t, "events after a cursor", after, len(events)-middle-1)
}

func testLongTrail(t *testing.T, group kubernetes.Adapter, image string) {
	const commands, size = 20, 1 << 20
	client, ctx := machine(t, group), t.Context()
	sb := must(client.Create(ctx, core.Spec{Image: image}))(t)
	for i := range commands {
		// Each of these characters takes six bytes in the trail.
		sh(t, sb, fmt.Sprint(": ", i, " '", strings.Repeat("<", 120_000), "'"))
		sh(t, sb, fmt.Sprint(": ", i, " '", strings.Repeat(">", 55_000), "'"))
	}
	events := must(sb.Audit(ctx))(t)
	scripts := commandsIn(events)
	equal(t, "the first event", events[0].Kind, core.EventGap)
	equal(t, "the last command", strings.HasPrefix(scripts[len(scripts)-1], ": 19 '>"), true)
	if kept := len(scripts) / 2 * size; kept < 14<<20 || kept > 16<<20 {
		t.Errorf("the trail keeps about %d MiB, want nearly 16", kept>>20)
	}
}

func testBesideOtherClients(t *testing.T, group kubernetes.Adapter, image string) {
	alone, ctx := group, t.Context()
	alone.Registry = ""
	replica, other := machine(t, group), machine(t, alone)
	ours := must(replica.Create(ctx, core.Spec{Image: image}))(t)
	theirs := must(other.Create(ctx, core.Spec{Image: image}))(t)
	for _, client := range []*core.Client{replica, other} {
		equal(t, "swept", len(must(client.Prune(ctx))(t)), 0)
		equal(t, "listed", len(must(client.List(ctx, nil))(t)), 1)
	}
	equal(t, "both run", sh(t, ours, "echo a")+sh(t, theirs, "echo b"), "a\nb\n")
}

func testNoSecretsInTheCluster(t *testing.T, group kubernetes.Adapter, image string) {
	const token, input, setting = "value-of-a-secret", "input-of-a-command", "value-of-a-variable"
	stored := func() string {
		const template = `--template={{range .items}}{{with .data.data}}{{base64decode .}}{{end}}{{end}}`
		return kubectl(t, "get", "secrets", template, "--selector=tiffin.sandbox/replicas="+group.Group)
	}
	secret := core.Secret{Name: "TOKEN", Hosts: []string{"api.example"}, Value: token}
	spec := core.Spec{Image: image, Env: map[string]string{"MODE": setting}, Secrets: []core.Secret{secret}}
	sb := must(machine(t, group).Create(t.Context(), spec))(t)
	command := core.Command{Script: "cat; echo " + token, Env: map[string]string{"A": input}, Stdin: strings.NewReader(input)}
	must(sb.Commands.Run(t.Context(), command))(t)

	all := stored()
	for text, want := range map[string]int{token: 0, input: 0, setting: 1, "cat; echo ********": 1} {
		equal(t, "places with "+text, strings.Count(all, text), want)
	}
	ok(t, sb.Kill(t.Context()))
	equal(t, "the variable outlives the sandbox", strings.Contains(stored(), setting), false)
}

func testBadRegistry(t *testing.T, group kubernetes.Adapter, _ string) {
	open := func(adapter kubernetes.Adapter) error {
		return errOf(core.Open(t.Context(), core.Options{Adapter: adapter, Home: t.TempDir()}))
	}
	noRights := group
	noRights.Namespace = "baseline"
	wantError(t, open(noRights), core.ErrPermission, "rbac-replicas.yaml")
	group.Registry = "team/layers"
	wantError(t, open(group), core.ErrInvalid, "TIFFIN_KUBERNETES_REGISTRY", "registry.example.com/team/tiffin")
	group.Registry = "127.0.0.1:1/layers"
	wantError(t, open(group), core.ErrUnavailable, "127.0.0.1:1")
}

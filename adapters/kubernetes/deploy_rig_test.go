package kubernetes_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/tiffin-sandbox/tiffin/internal/testing/testrig"
)

const deployedKey = "the-deployed-key"

// A deployment is deploy/kubernetes.yaml in a namespace of its own.
type deployment struct {
	t         *testing.T
	namespace string
	// url stands in for the Service, since the rig has no kube-proxy. It sends each connection
	// to the next of the replicas.
	url      string
	replicas atomic.Pointer[[]replicaPod]
}

type replicaPod struct{ name, address string }

func deploy(t *testing.T, image string) *deployment {
	d := &deployment{t: t, namespace: "deploy-" + strings.ToLower(rand.Text()[:8])}
	d.admin("create", "namespace", d.namespace)
	t.Cleanup(d.remove)
	d.admin("create", "secret", "generic", "tiffin", "--from-literal=api-key="+deployedKey)
	d.admin("create", "secret", "docker-registry", "tiffin-registry",
		"--docker-server=registry.example", "--docker-username=user", "--docker-password=password")
	manifest := filepath.Join(t.TempDir(), "kubernetes.yaml")
	ok(t, os.WriteFile(manifest, []byte(manifestForRig(t, image)), 0o600))
	d.admin("apply", "--filename=rbac.yaml", "--filename=rbac-replicas.yaml", "--filename="+manifest)
	d.awaitReplicas()
	d.serve()
	return d
}

// manifestForRig returns the manifest with the changes that an operator would make, and
// those that the rig needs. Sandboxes prefer the node that is to be drained.
func manifestForRig(t *testing.T, image string) string {
	cluster := must(clientcmd.BuildConfigFromFlags("", testrig.KubernetesSetting(t, "TIFFIN_TEST_KUBECONFIG")))(t)
	api := must(url.Parse(cluster.Host))(t)
	const tolerate = "      tolerations: [{key: rig.test/spare, operator: Exists}]\n"
	const prefer = "      affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 100,\n" +
		"        preference: {matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [spare]}]}}]}}\n"
	bounds := fmt.Sprintf("    [allow]\n    images = [%q]\n    hosts = [%q]\n", image, ownPort) +
		fmt.Sprintf("    [limits]\n    sandboxes_per_key = %d\n    snapshots_per_key = 10000\n", *clients+2)
	variable := func(name, value string) string {
		return "            - {name: " + name + `, value: "` + value + "\"}\n"
	}

	manifest := string(must(os.ReadFile("../../deploy/kubernetes.yaml"))(t))
	for old, changed := range map[string]string{
		"image: registry.example/tiffin\n": "image: " + serverImage(t) + "\n",
		"registry.example/tiffin-layers":   testrig.KubernetesRepository(t),
		"    [log]\n":                      bounds + "    [log]\n",
		"      imagePullSecrets:":          tolerate + prefer + "      imagePullSecrets:",
		"      serviceAccountName:":        tolerate + "      shareProcessNamespace: true\n      serviceAccountName:",
		"          env:\n": "          env:\n" +
			variable("KUBERNETES_SERVICE_HOST", api.Hostname()) + variable("KUBERNETES_SERVICE_PORT", api.Port()) +
			variable("TIFFIN_KUBERNETES_INIT_IMAGE", testrig.KubernetesSetting(t, "TIFFIN_TEST_KUBERNETES_INIT_IMAGE")),
	} {
		equal(t, "places in the manifest with "+old, strings.Count(manifest, old), 1)
		manifest = strings.Replace(manifest, old, changed, 1)
	}
	return manifest
}

// serverImage pushes an image like that of deploy/Dockerfile, with a shell too.
func serverImage(t *testing.T) string {
	program, guest := testrig.Tiffin(t), filepath.Join(t.TempDir(), "guest")
	if output, err := exec.CommandContext(t.Context(), program, "guest", guest).CombinedOutput(); err != nil {
		t.Fatalf("tiffin guest: %v\n%s", err, output)
	}
	var files []testrig.Entry
	for name, path := range map[string]string{"tiffin": program, "guest": guest} {
		file := testrig.File(name, string(must(os.ReadFile(path))(t)))
		file.Mode = 0o755
		files = append(files, file)
	}
	config := v1.Config{
		User: "65532:65532", Entrypoint: []string{"/tiffin"},
		Env: []string{"PATH=/bin", "TIFFIN_HOME=/state", "TIFFIN_GUEST=/guest"},
	}
	return testrig.KubernetesImage(t, testrig.Image(t, config, testrig.BusyBoxLayer(t), testrig.Layer(t, files...)))
}

// kubectl runs kubectl as the cluster's administrator.
func (d *deployment) kubectl(args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	args = append([]string{
		"--kubeconfig", testrig.KubernetesSetting(d.t, "TIFFIN_TEST_ADMIN_KUBECONFIG"),
		"--cache-dir", "", "--namespace", d.namespace,
	}, args...)
	output, err := exec.CommandContext(ctx, testrig.KubernetesSetting(d.t, "TIFFIN_TEST_KUBECTL"), args...).CombinedOutput()
	return string(output), err
}

// admin is kubectl for what must work.
func (d *deployment) admin(args ...string) string {
	d.t.Helper()
	output, err := d.kubectl(args...)
	if err != nil {
		d.t.Fatalf("kubectl %s: %v\n%s", strings.Join(args, " "), err, output)
	}
	return output
}

func (d *deployment) remove() {
	if d.t.Failed() {
		logs, _ := d.kubectl("logs", "--selector=app=tiffin-replica", "--prefix", "--tail=40")
		pods, _ := d.kubectl("get", "pods", "--output=wide")
		d.t.Log(logs, pods)
	}
	d.admin("uncordon", "spare")
	d.admin("delete", "deployments,pods", "--all", "--grace-period=1")
}

// awaitReplicas waits until two replicas are ready, and sends connections to those.
func (d *deployment) awaitReplicas() {
	d.t.Helper()
	const template = `{{range .items}}{{if not .metadata.deletionTimestamp}}{{$pod := .}}` +
		`{{range .status.containerStatuses}}{{if .ready}}{{$pod.metadata.name}} {{$pod.status.podIP}}{{"\n"}}{{end}}{{end}}` +
		`{{end}}{{end}}`
	eventually(d.t, "two replicas are ready", func() bool {
		var ready []replicaPod
		for line := range strings.Lines(d.admin("get", "pods", "--selector=app=tiffin-replica", "--template="+template)) {
			name, ip, _ := strings.Cut(strings.TrimSpace(line), " ")
			ready = append(ready, replicaPod{name, net.JoinHostPort(ip, "8080")})
		}
		d.replicas.Store(&ready)
		return len(ready) == 2
	})
}

// kill ends a replica with no warning, and has it replaced by one with an empty disk.
func (d *deployment) kill(replica replicaPod) {
	d.t.Helper()
	d.admin("exec", replica.name, "--", "sh", "-c", `pid=$(pidof tiffin); (sleep 0.2; kill -9 $pid) >/dev/null 2>&1 &`)
	eventually(d.t, "the replica has died", func() bool {
		const exits = "--output=jsonpath={.status.containerStatuses[0]..terminated.exitCode}"
		return strings.Contains(d.admin("get", "pod", replica.name, exits), "137")
	})
	d.admin("delete", "pod", replica.name, "--wait=false")
	d.awaitReplicas()
}

func (d *deployment) serve() {
	listener := must(new(net.ListenConfig).Listen(d.t.Context(), "tcp", "127.0.0.1:0"))(d.t)
	d.url = "http://" + listener.Addr().String()
	ctx, cancel := context.WithCancel(context.Background())
	var relays sync.WaitGroup
	relays.Go(func() {
		for turn := 0; ; turn++ {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			relays.Go(func() { d.relay(ctx, client, turn) })
		}
	})
	d.t.Cleanup(func() {
		cancel()
		_ = listener.Close()
		relays.Wait()
	})
}

func (d *deployment) relay(ctx context.Context, client net.Conn, turn int) {
	defer client.Close()
	replicas := *d.replicas.Load()
	if len(replicas) == 0 {
		return
	}
	server, err := (&net.Dialer{Timeout: time.Second}).DialContext(ctx, "tcp", replicas[turn%len(replicas)].address)
	if err != nil {
		return
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.Close()
	}()
	_, _ = io.Copy(client, server)
}

// patience bounds each wait, generously, since other tests share the nodes.
const patience = 5 * time.Minute

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(500 * time.Millisecond) {
		if t.Failed() || time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

package drivertest

import (
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/tiffin-sandbox/tiffin/core"
)

// What the policy permits works, and nothing else does.
var networkChecks = []check{
	{"allow and deny", checkAllowAndDeny},
	{"no way around", checkNoWayAround},
	{"change while running", checkNetworkChange},
	{"gateway changes hands", checkGatewayHandover},
	{"dropped stream", checkGatewayDrop},
	{"idle with a gateway", checkIdleWithGateway},
	{"package tools", checkPackageTools},
	{"node", checkNode},
	{"secrets", checkSecrets},
	{"secrets in forks and rollbacks", checkSecretsInCopies},
}

func checkAllowAndDeny(t *harness) {
	internet := t.newFakeInternet()
	big := randomBytes(6 << 20)
	internet.HandleFunc("/big", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, big) })
	local := internet.loopbackHost()
	sb := t.create(core.Spec{Network: core.Network{
		Allow: []string{"*.example.com:80", "example.org:8080", publicAddr.String() + ":8081", local},
		Deny:  []string{"bad.example.com"},
	}})
	t.Logf("the mode is %s", sb.info().NetworkMode)

	for _, host := range []string{"www.example.com", "example.org:8080", publicAddr.String() + ":8081", local} {
		t.equal(host, sb.output(get("http://"+host+"/hello")), "hello "+host)
	}
	t.equal("a download", sb.output(get("http://www.example.com/big")), big)

	sb.refused(get("http://other.example.net/hello"), "other.example.net", "other.example.net")
	sb.refused(get("http://bad.example.com/hello"), "bad.example.com", "")
	sb.refused(get("http://example.org/hello"), "example.org:80", "example.org:80")
	sb.refused(get("http://"+publicAddr.String()+"/hello"), publicAddr.String()+":80", publicAddr.String()+":80")
	if sb.has("getent") {
		sb.sh("getent hosts www.example.com")
		sb.refused(core.Shell("getent hosts other.example.net"), "other.example.net", "other.example.net")
	}
	t.equal("a refused name was looked up", internet.saw("other.example.net") || internet.saw("bad.example.com"), false)

	events, err := sb.Audit(t.ctx)
	t.ok(err)
	t.equal("the trail has the connection", slices.ContainsFunc(events, func(e core.Event) bool {
		return e.Kind == core.EventConnect && e.Host == "example.org:8080" && e.Detail == publicAddr.String()
	}), true)
}

func checkNoWayAround(t *harness) {
	internet := t.newFakeInternet()
	internet.Handle("/away", http.RedirectHandler("http://other.example.net/hello", http.StatusFound))
	sb := t.create(core.Spec{Network: core.Network{Allow: []string{"www.example.com"}}})
	sb.refused(get("http://www.example.com/away"), "other.example.net", "other.example.net")

	// The name now leads to this process's own server, which no rule opens.
	server := netip.MustParseAddrPort(internet.plain.Listener.Addr().String())
	internet.answer("www.example.com", server.Addr())
	host := fmt.Sprintf("www.example.com:%d", server.Port())
	sb.refused(get("http://"+host+"/hello"), host, server.String())

	t.ok(sb.SetNetwork(t.ctx, core.Network{Public: true}))
	t.equal("a public host", sb.output(get("http://any.example.net/hello")), "hello any.example.net")
	sb.refused(get("http://"+host+"/hello"), host, server.String())
	sb.refuses(get(fmt.Sprintf("http://host.tiffin.internal:%d/hello", server.Port())))
	t.equal("the host's loopback was dialled", internet.saw(server.String()), false)
}

func checkNetworkChange(t *harness) {
	internet := t.newFakeInternet()
	arrived, cut := make(chan struct{}), make(chan struct{})
	internet.HandleFunc("/hang", func(_ http.ResponseWriter, r *http.Request) {
		close(arrived)
		<-r.Context().Done()
		close(cut)
	})
	sb := t.create(core.Spec{})
	t.equal("the mode with no network", sb.info().NetworkMode, core.NetworkMode(""))
	t.fails("a bad rule", sb.SetNetwork(t.ctx, core.Network{Allow: []string{"http://x"}}), core.ErrInvalid, "URL")
	t.ok(sb.SetNetwork(t.ctx, core.Network{Allow: []string{"www.example.com"}}))
	hanging := sb.start(get("http://www.example.com/hang"))
	t.await("the request", arrived)

	// The change is made through a handle that does not carry the traffic.
	t.ok(t.connect(sb.ID()).SetNetwork(t.ctx, core.Network{}))
	sb.refused(get("http://www.example.com/hello"), "www.example.com", "www.example.com")
	t.await("the open connection to be cut", cut)
	t.equal("the download that was cut succeeded", sb.wait(hanging).ExitCode == 0, false)
}

func checkGatewayHandover(t *harness) {
	t.newFakeInternet()
	first := t.create(core.Spec{Network: core.Network{Public: true}})
	second := t.connect(first.ID())
	t.ok(first.Close())
	t.equal("through the second handle", second.output(get("http://a.example.com/hello")), "hello a.example.com")

	internet := t.newFakeInternet()
	ready, served := make(chan struct{}), make(chan error, 1)
	go func() { served <- t.client.ServeNetwork(t.ctx, first.ID(), func() { close(ready) }) }()
	t.await("the dedicated gateway", ready)
	second.output(get("http://b.example.com/hello"))
	t.equal("the dedicated gateway took the traffic", internet.saw("b.example.com"), true)
	t.fails("a second one", t.client.ServeNetwork(t.ctx, first.ID(), func() {}), core.ErrExists)

	t.ok(second.Kill(t.ctx))
	t.ok(<-served)
}

func checkGatewayDrop(t *harness) {
	host := t.newFakeInternet().loopbackHost()
	sb, faults := t.createWithFaults(core.Spec{Network: core.Network{Allow: []string{host}}})
	for range 2 {
		faults.dropStreams()
		t.eventually("the gateway to be back", func() bool {
			return sb.run(get("http://"+host+"/hello")).Stdout == "hello "+host
		})
	}
}

// Neither a gateway nor a handle's own renewals keep a sandbox from being idle. With
// this DefaultTTL, the renewals come more often than the timeout.
func checkIdleWithGateway(t *harness) {
	opts := core.Options{Egress: t.newFakeInternet().egress(), DefaultTTL: 2 * shortTimeout}
	sb, deadline := t.createShortLived(opts, core.Spec{Network: core.Network{Public: true}, IdleTimeout: shortTimeout})
	if sb != nil {
		sb.stopsAt(deadline, "idle")
	}
}

func checkSecrets(t *harness) {
	internet, value := t.newFakeInternet(), unique()
	internet.HandleFunc("/echo", func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		w.Header().Set("X-Echo", r.Header.Get("Authorization"))
		header := r.Header.Get("Authorization")
		_, _ = fmt.Fprintf(w, "%t %s", header == "Bearer "+value || password == value, header)
	})
	sb := t.create(core.Spec{
		Network: core.Network{Public: true},
		Secrets: []core.Secret{{Name: "TOKEN", Value: value, Hosts: []string{"api.example.com"}}},
	})
	sb.needs("curl")
	sb.write("root.pem", internet.rootPEM())
	const curl = `curl -sS -H "Authorization: Bearer $TOKEN" `
	masked := "true Bearer " + strings.Repeat("*", len(value))
	placeholder := "false Bearer " + sb.sh(`printf %s "$TOKEN"`)
	sb.expect(curl+"-D headers https://api.example.com/echo | tee body", masked)
	sb.expect(curl+"--http1.1 https://api.example.com/echo", masked)
	t.contains("Basic credentials", sb.sh(`curl -sS -u "me:$TOKEN" https://api.example.com/echo`), "true Basic ****")

	// The other host's own certificate is the only one that this curl trusts.
	sb.expect(curl+"--cacert root.pem https://www.example.com/echo", placeholder)
	sb.expect(curl+"http://api.example.com/echo", placeholder)
	wrongHost := core.Shell(curl + "-f -H 'Host: www.example.com' https://api.example.com/echo")
	sb.refused(wrongHost, "api.example.com:443", "")
	misdirected := core.Shell(curl + "-k --connect-to ::api.example.com: https://www.example.com/echo")
	sb.refused(misdirected, "api.example.com:443", "")

	seen := sb.sh(listProcesses + "; find . /tmp /etc /root /run /dev/shm -type f -exec cat {} + 2>/dev/null; :")
	t.contains("the search", seen, "TOKEN=tiffin-secret-", "BEGIN CERTIFICATE", masked)
	t.equal("the sandbox has the value", strings.Contains(seen, value), false)
	t.equal("the sandbox has a key", strings.Contains(sb.sh("cat /dev/shm/.tiffin*"), "PRIVATE KEY"), false)
	t.equal("files of the state directory with the value", t.home.grep(t, sb.ID(), value), []string(nil))
}

func checkSecretsInCopies(t *harness) {
	internet, value := t.newFakeInternet(), unique()
	internet.HandleFunc("/known", func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprint(w, r.Header.Get("Key") == value)
	})
	sb := t.create(core.Spec{
		Network: core.Network{Allow: []string{"www.example.com"}},
		Secrets: []core.Secret{{Name: "TOKEN", Value: value, Hosts: []string{"api.example.com"}}},
	})
	works := func(sb *testSandbox) {
		t.Helper()
		t.equal("an allowed host", sb.output(get("http://www.example.com/hello")), "hello www.example.com")
		sb.refused(get("http://other.example.net/hello"), "other.example.net", "other.example.net")
		if sb.has("curl") {
			sb.expect(`curl -sS -H "Key: $TOKEN" https://api.example.com/known`, "true")
		}
	}
	fork := func() *testSandbox { return t.own(sb.Fork(t.ctx, core.ForkOptions{})) }
	works(sb)
	changes, err := sb.Diff(t.ctx)
	t.ok(err)
	left := slices.DeleteFunc(changes, func(c core.Change) bool { return c.Path == sb.Workdir() })
	t.equal("what the network left among the files", left, changes[:0])

	works(fork())
	checkpoint, err := sb.Checkpoint(t.ctx)
	t.ok(err)
	t.ok(sb.Rollback(t.ctx, checkpoint.ID))
	works(sb)

	t.ok(sb.SetNetwork(t.ctx, core.Network{}))
	t.equal("a fork opens what its source had closed", fork().info().Network.IsOpen(), false)
}

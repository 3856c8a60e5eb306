//go:build linux

package local_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/guest/jail"
	"github.com/tiffin-sandbox/tiffin/internal/testing/testrig"
)

// These are the things that everyday programs expect of a machine.

// needsUsers skips a test where a sandbox has no user but its root.
func needsUsers(t *testing.T) {
	t.Helper()
	if ids, err := jail.FindIDs(); err != nil || ids.Single() {
		t.Skip("this user has no subordinate ids")
	}
}

func needsProgram(t *testing.T, name string) {
	t.Helper()
	if _, err := os.Stat("/usr/bin/" + name); err != nil {
		testrig.Missing(t, "/usr/bin/%s is not installed", name)
	}
}

func wantOutput(t *testing.T, sb *core.Sandbox, user, script, want string) {
	t.Helper()
	if got := outputOf(t, sb, core.Command{Script: script, User: user}); got != strings.TrimSpace(want) {
		t.Errorf("%s: got %q, want %q", script, got, want)
	}
}

func TestSudoReachesOnlyTheSandboxsRoot(t *testing.T) {
	const rights = `grep -E '^(Uid|Cap(Prm|Eff|Bnd)|Seccomp)' /proc/self/status; ulimit -x | wc -c; unshare -U true 2>/dev/null || echo refused`
	needsUsers(t)
	for name, image := range map[string]func(*testing.T) string{
		"host":   func(*testing.T) string { return "host" },
		"debian": func(t *testing.T) string { return "archive:" + testrig.OCIArchive(t, testrig.DebianImage(t), "debian") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sb := testrig.Sandbox(t, core.Spec{Image: image(t), Env: map[string]string{"RIGHTS": rights}})
			outputOf(t, sb, core.Shell("grep -q ^user: /etc/passwd || useradd user; mkdir -p /etc/sudoers.d"))
			wantOutput(t, sb, "user", "sudo -n id -u 2>/dev/null || echo no", "no\n")

			roots := outputOf(t, sb, core.Shell(`echo 'user ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/user; bash -c "$RIGHTS"`))
			wantOutput(t, sb, "user", `sudo -n bash -c "$RIGHTS"`, roots)
			wantOutput(t, sb, "user", `sudo -u nobody id -u; sudo sh -c 'echo "[$RIGHTS]" $SUDO_USER'; sudo A=b printenv A`, "65534\n[] user\nb\n")
			wantOutput(t, sb, "nobody", "sudo -n id -u 2>/dev/null || echo no", "no\n")
			wantOutput(t, sb, "", "su -s /bin/sh nobody -c 'id -u'; /usr/sbin/runuser -u nobody -- id -u", "65534\n65534\n")

			// A timeout still ends all that the command started.
			res, err := sb.Commands.Run(t.Context(), core.Command{Script: "sudo setsid sleep 600 & wait", User: "user", Timeout: time.Second})
			if err != nil || !res.TimedOut {
				t.Fatalf("got %+v, %v", res, err)
			}
			wantOutput(t, sb, "", "cat /proc/[0-9]*/comm | grep -c '^sleep' || :", "0\n")
		})
	}
}

// The setuid copy of the guest must not run the guest's own commands.
func TestHostSudoUnderAnotherName(t *testing.T) {
	t.Parallel()
	needsUsers(t)
	sb := testrig.Sandbox(t, core.Spec{})
	wantOutput(t, sb, "user", `(exec -a tiffin-guest sudo remove /etc) 2>&1 | cut -d: -f1,2`, "sudo: user may not use it\n")
}

func TestMachineIsDescribed(t *testing.T) {
	t.Parallel()
	const ping = `import socket
s = socket.socket(socket.AF_INET, socket.SOCK_DGRAM, socket.IPPROTO_ICMP)
s.sendto(bytes([8, 0, 0, 0, 0, 0, 0, 1]), ("127.0.0.1", 0))
print(s.recv(64)[0])`
	sb := testrig.Sandbox(t, core.Spec{Env: map[string]string{"PING": ping}})
	wantOutput(t, sb, "", `python3 -c "$PING"; lscpu | grep -c '^CPU(s)'; ls /sys /sys/devices | xargs`, "0\n1\n/sys: devices fs /sys/devices: system\n")
}

func TestRuntimesSeeTheMemoryLimit(t *testing.T) {
	t.Parallel()
	needsProgram(t, "java")
	sb, err := testrig.Client(t).Create(t.Context(), core.Spec{Limits: core.Limits{Memory: 256 << 20}, Ephemeral: true})
	if errors.Is(err, core.ErrUnsupported) && os.Geteuid() != 0 {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
	wantOutput(t, sb, "", `java -XshowSettings:system -version 2>&1 | grep -o 'Memory Limit: .*'`, "Memory Limit: 256.00M\n")
	wantOutput(t, sb, "", `cd /sys/fs/cgroup; for f in memory.max memory/memory.limit_in_bytes; do
		[ ! -e $f ] || { echo 999999999 >$f; cat $f; } 2>/dev/null; done; find cpuset -mindepth 1 2>/dev/null || :`, "268435456\n")
}

func TestPackagesInstallOnTheHostImage(t *testing.T) {
	const install = `set -e; cd "$(mktemp -d)"; python3 - <<'PY'
import zipfile
with zipfile.ZipFile("tiny-1-py3-none-any.whl", "w") as z:
    z.writestr("tiny.py", "def main(): print('from pip')")
    z.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n")
    z.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
    z.writestr("tiny-1.dist-info/entry_points.txt", "[console_scripts]\ntiny = tiny:main\n")
    z.writestr("tiny-1.dist-info/RECORD", "")
PY
		pip install -q --no-index *.whl >&2; tiny`
	t.Parallel()
	needsProgram(t, "pip")
	sb := testrig.Sandbox(t, core.Spec{})
	wantOutput(t, sb, "", install, "from pip\n")
	wantOutput(t, sb, "", "echo $npm_config_prefix", "/root/.local\n")
}

func TestMountInsideAReadOnlyFolder(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	onHost(t, dir, "mkdir data; echo 'echo the tool' >tool; chmod 755 tool; touch data/f")
	sb := testrig.Sandbox(t, core.Spec{Mounts: []core.Mount{
		{Source: filepath.Join(dir, "tool"), Target: "/usr/local/bin/tool"},
		{Source: filepath.Join(dir, "tool"), Target: "/usr/bin/other-tool"},
		{Source: filepath.Join(dir, "data"), Target: "/usr/local/new/data"},
	}})
	wantOutput(t, sb, "", "tool; other-tool; ls /usr/local/new/data; touch /usr/bin/x 2>/dev/null || echo read-only",
		"the tool\nthe tool\nf\nread-only\n")
}

func TestGitInAnotherOwnersCheckout(t *testing.T) {
	t.Parallel()
	needsUsers(t)
	dir := t.TempDir()
	onHost(t, dir, "chmod 755 .; git init -q; git -c user.name=t -c user.email=t@example.com commit -q --allow-empty -m first")
	sb := testrig.Sandbox(t, core.Spec{Mounts: []core.Mount{{Source: dir, Target: "/workspace"}}})
	wantOutput(t, sb, "user", "git log --format=%s", "first\n")
}

func TestToolchainsServeAnotherUser(t *testing.T) {
	needsUsers(t)
	client, home := userHome(t, map[string]string{
		".pyenv/bin/tool": "#!/bin/sh\necho the tool", ".cache/go-build/README": "", "go/pkg/mod/cache/lock": "",
	})
	t.Setenv("PATH", filepath.Join(home, ".pyenv/bin")+":"+os.Getenv("PATH"))
	onHost(t, home, "chmod -R a+rx .pyenv")
	wantOutput(t, withToolchains(t, client), "user", `tool; echo "[$GOCACHE]" ${GOPROXY%%,*}`,
		"the tool\n[] file://"+home+"/go/pkg/mod/cache/download\n")
}

func TestEachRunHasItsOwnBootID(t *testing.T) {
	const path = "/proc/sys/kernel/random/boot_id"
	hosts, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	sb := testrig.Sandbox(t, core.Spec{})
	first := outputOf(t, sb, core.Exec("cat", path))
	wantOutput(t, sb, "", "{ echo x >"+path+"; } 2>/dev/null; cat "+path, first)
	if err := sb.Stop(t.Context()); err != nil {
		t.Fatal(err)
	}
	second := outputOf(t, sb, core.Exec("cat", path))
	if len(first) != 36 || first == second || strings.Contains(string(hosts), first) {
		t.Errorf("the host has %s, and the runs had %s and %s", hosts, first, second)
	}
}

func TestPythonGoesByBothNames(t *testing.T) {
	needsProgram(t, "python3")
	wantOutput(t, testrig.Sandbox(t, core.Spec{}), "", "python -m venv --without-pip v && v/bin/python -c 'print(6 * 7)'", "42")
}

func TestJavaTrustsTheGateway(t *testing.T) {
	needsProgram(t, "javac")
	const source = `import java.security.cert.*; import javax.net.ssl.*;
		class Trust { public static void main(String[] args) throws Exception {
			var factory = TrustManagerFactory.getInstance(TrustManagerFactory.getDefaultAlgorithm());
			factory.init((java.security.KeyStore) null);
			var trusted = java.util.List.of(((X509TrustManager) factory.getTrustManagers()[0]).getAcceptedIssuers());
			var file = new java.io.FileInputStream(System.getenv("NODE_EXTRA_CA_CERTS"));
			var gateways = CertificateFactory.getInstance("X.509").generateCertificate(file);
			System.out.println(trusted.contains(gateways) + " " + (trusted.size() > 1));
		}}`
	sb := testrig.Sandbox(t, core.Spec{
		Env:     map[string]string{"SOURCE": source},
		Secrets: []core.Secret{{Name: "TOKEN", Value: "a made-up value", Hosts: []string{"api.example.com"}}},
	})
	wantOutput(t, sb, "", `echo "$SOURCE" >Trust.java; java Trust.java`, "true true")
}

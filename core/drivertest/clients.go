package drivertest

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/tiffin-sandbox/tiffin/core"
)

// These checks use the real clients of an image that has them. Each works once with
// a host that it reaches directly, and once with one for which it has a secret.

// registry returns a sandbox that can reach open.example.com, and with $TOKEN also
// private.example.com. Both serve files.
func (t *trial) registry(files map[string]string) *box {
	w, value := t.newWorld(), unique()
	w.HandleFunc("/", func(rw http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		if strings.HasPrefix(r.Host, "private.") && password != value && r.Header.Get("Authorization") != "Bearer "+value {
			rw.Header().Set("WWW-Authenticate", `Basic realm="private"`)
			rw.WriteHeader(http.StatusUnauthorized)
		} else if content, ok := files[r.URL.Path]; ok {
			_, _ = io.WriteString(rw, strings.ReplaceAll(content, "{host}", r.Host))
		} else {
			rw.WriteHeader(http.StatusNotFound)
		}
	})
	b := t.create(core.Spec{
		Network: core.Network{Allow: []string{"open.example.com"}},
		Secrets: []core.Secret{{Name: "TOKEN", Value: value, Hosts: []string{"private.example.com"}}},
	})
	b.write("world.pem", w.rootPEM())
	return b
}

func checkPackageTools(t *trial) {
	const wheel, commit = "demo-1.0-py3-none-any.whl", "0123456789012345678901234567890123456789"
	var archive bytes.Buffer
	zipper := zip.NewWriter(&archive)
	for name, content := range map[string]string{
		"demo.py":                     "",
		"demo-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: demo\nVersion: 1.0\n",
		"demo-1.0.dist-info/WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
		"demo-1.0.dist-info/RECORD":   "",
	} {
		file, err := zipper.Create(name)
		t.ok(err)
		t.ok(errOf(io.WriteString(file, content)))
	}
	t.ok(zipper.Close())
	b := t.registry(map[string]string{
		"/simple/demo/":       `<!DOCTYPE html><a href="/` + wheel + `">` + wheel + "</a>",
		"/" + wheel:           archive.String(),
		"/demo.git/info/refs": commit + "\trefs/heads/main\n",
		"/demo.git/HEAD":      "ref: refs/heads/main\n",
	})
	b.needs("git")
	b.needs("pip3")

	t.contains("git", b.sh("GIT_SSL_CAINFO=world.pem git ls-remote https://open.example.com/demo.git"), commit)
	t.contains("git with a secret", b.sh("git ls-remote https://me:$TOKEN@private.example.com/demo.git"), commit)
	b.refused(core.Shell("git ls-remote https://closed.example.com/demo.git"), "closed.example.com", "closed.example.com")

	const pip = "pip3 install -q --retries 0 --no-cache-dir --disable-pip-version-check demo "
	b.sh("env -u REQUESTS_CA_BUNDLE -u CURL_CA_BUNDLE " + pip + "--cert world.pem -t one -i https://open.example.com/simple && ls one/demo.py")
	b.sh(pip + "-t two -i https://me:$TOKEN@private.example.com/simple && ls two/demo.py")
	b.refused(core.Shell(pip+"-t three -i https://closed.example.com/simple"), "closed.example.com", "closed.example.com")
}

func checkNode(t *trial) {
	const manifest = `{"name": "demo", "version": "1.0.0"}`
	var archive bytes.Buffer
	zipper := gzip.NewWriter(&archive)
	packer := tar.NewWriter(zipper)
	t.ok(packer.WriteHeader(&tar.Header{Name: "package/package.json", Mode: 0o644, Size: int64(len(manifest))}))
	t.ok(errors.Join(errOf(io.WriteString(packer, manifest)), packer.Close(), zipper.Close()))
	b := t.registry(map[string]string{
		"/demo": `{"name": "demo", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0":
			{"name": "demo", "version": "1.0.0", "dist": {"tarball": "https://{host}/demo.tgz"}}}}`,
		"/demo.tgz": archive.String(),
	})
	b.needs("node")

	// Node's fetch pays no heed to proxy variables.
	fetch := func(host string) string {
		return fmt.Sprintf(`node -e 'fetch("https://%s/demo", {headers: {authorization: "Bearer " + process.env.TOKEN}})
			.then(r => r.json()).then(p => console.log(p.name))'`, host)
	}
	const direct = "NODE_EXTRA_CA_CERTS=$PWD/world.pem "
	b.expect(direct+fetch("open.example.com"), "demo\n")
	b.expect(fetch("private.example.com"), "demo\n")
	b.refused(core.Shell(fetch("closed.example.com")), "closed.example.com", "closed.example.com")

	b.needs("npm")
	install := func(host string) string {
		return fmt.Sprintf(`npm install demo --prefix %[1]s --cache %[1]s.cache --registry https://%[1]s --//%[1]s/:_authToken=$TOKEN \
			--no-audit --no-fund --no-update-notifier --fetch-retries 0 && ls %[1]s/node_modules/demo/package.json`, host)
	}
	b.sh(direct + install("open.example.com"))
	b.sh(install("private.example.com"))
	b.refused(core.Shell(install("closed.example.com")), "closed.example.com", "closed.example.com")
}

// rootPEM returns the certificate that vouches for the secure server.
func (w *world) rootPEM() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: w.secure.Certificate().Raw}))
}

// grep returns the files that the state folder has for a sandbox and that hold text.
func (h *home) grep(t *trial, id, text string) (found []string) {
	t.Helper()
	searched := 0
	_ = filepath.WalkDir(h.dir, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && strings.Contains(entry.Name(), id) {
			searched++
			if data, _ := os.ReadFile(name); bytes.Contains(data, []byte(text)) {
				found = append(found, name)
			}
		}
		return nil
	})
	if searched == 0 {
		t.Errorf("the state folder has no file for %s", id)
	}
	return found
}

package local

import (
	"cmp"
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/tiffin-sandbox/tiffin/adapters/internal/hostpath"
	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/guest/jail"
	"github.com/tiffin-sandbox/tiffin/internal/guest/sudo"
)

// systemDirs are the host's folders that the host image shows, read-only.
var systemDirs = []string{"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store"}

// etcFiles are copied from the host's /etc, since programs need them. None says
// who uses the machine or holds a credential.
var etcFiles = []string{
	"alternatives", "ld.so.cache", "ld.so.conf", "ld.so.conf.d", "ld-musl-*.path",
	"os-release", "debian_version", "mime.types", "magic", "protocols", "services", "locale.alias", "terminfo",
	"ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "ca-certificates/extracted", "crypto-policies",
	"pki/ca-trust/extracted", "pki/tls/certs", "pki/tls/cert.pem", "pki/tls/openssl.cnf",
	"fonts", "groff", "matplotlibrc", "chromium.d", "ImageMagick-*", "texmf",
	"python3*", "perl", "java", "java-*", "maven/m2.conf", "maven/logging", "R/Makeconf", "R/ldpaths",
}

// etcSources are the paths that etcFiles stand for.
var etcSources = sync.OnceValue(func() []string {
	top, _ := os.ReadDir("/etc")
	var sources []string
	for _, pattern := range etcFiles {
		if !strings.Contains(pattern, "*") {
			sources = append(sources, "/etc/"+pattern)
			continue
		}
		for _, entry := range top {
			if ok, _ := filepath.Match(pattern, entry.Name()); ok {
				sources = append(sources, "/etc/"+entry.Name())
			}
		}
	}
	return sources
})

// ownBin holds the host image's own programs.
const ownBin = "/run/tiffin/bin"

// The system's folders are read-only, so package managers install into each user's ~/.local.
// The guest expands the "~".
const userPrefix = "~/.local"

var systemPath = []string{
	ownBin, "/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin", "/usr/local/go/bin",
}

func (d *localDriver) hostImage(ctx context.Context, withToolchains bool) (*image, error) {
	guest, err := d.host.Guest(ctx, runtime.GOARCH)
	if err != nil {
		return nil, err
	}
	kind, rootsHome := "host", fs.FileMode(0o700)
	if withToolchains {
		// They may be in root's home, and other users must reach them.
		kind, rootsHome = "toolchains", 0o711
	}
	layer, err := d.layer(kind, slices.Concat(etcSources(), pythons, []string{guest}), func(w *layerWriter) {
		w.dir("root", rootsHome)
		writeHostLayer(w)
		writeSudo(w, guest)
		writePython(w)
	})
	if err != nil {
		return nil, err
	}
	name := driver.ImageRef{Kind: driver.HostImage}.String()
	img := &image{name: name, layers: []jail.Source{{Path: layer}}, env: []string{"npm_config_prefix=" + userPrefix}}
	for _, dir := range systemDirs {
		info, err := os.Lstat(dir)
		if err != nil || !info.IsDir() {
			continue
		}
		bind := jail.Bind{Source: jail.Source{Path: dir}, Target: dir}
		if rel, ok := hostpath.Beneath(dir, d.host.Home); ok {
			bind.Hidden = []string{rel}
		}
		img.binds = append(img.binds, bind)
	}
	path := systemPath
	if withToolchains {
		found := findToolchains(os.Getenv, d.host.Home)
		img.binds = append(img.binds, found.binds...)
		img.env = append(img.env, found.env...)
		path = slices.Concat(found.path, path)
	}
	img.env = append(img.env, "PATH="+userPrefix+"/bin:"+strings.Join(path, ":"))
	return img, nil
}

// writeHostLayer writes all of the host image that is not a mount.
func writeHostLayer(w *layerWriter) {
	writeScaffold(w)
	for _, dir := range []string{"home", "mnt", "opt", "run", "var/cache", "var/lib", "var/log", "workspace"} {
		w.dir(dir, 0o755)
	}
	w.dir("var/tmp", 0o777|fs.ModeSticky)
	w.link("var/run", "../run")
	for _, dir := range systemDirs {
		if target, err := os.Readlink(dir); err == nil {
			w.link(dir[1:], target)
		} else if _, err := os.Stat(dir); err == nil {
			w.dir(dir[1:], 0o755)
		}
	}

	w.file("etc/passwd", "root:x:0:0:root:/root:/bin/sh\n"+
		"user:x:1000:1000:user:/tmp:/bin/sh\n"+
		"nobody:x:65534:65534:nobody:/nonexistent:/bin/false\n")
	w.file("etc/group", "root:x:0:\nuser:x:1000:\nnogroup:x:65534:\n")
	w.file("etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n")
	w.link("etc/mtab", "../proc/self/mounts")
	// No package manager of the host's can be disturbed here.
	w.file("etc/pip.conf", "[global]\nbreak-system-packages = true\n")
	// These let root become any user through su or runuser, and nobody else.
	w.dir("etc/pam.d", 0o755)
	w.file("etc/pam.d/other", "auth sufficient pam_rootok.so\nauth required pam_deny.so\n"+
		"account required pam_permit.so\nsession required pam_permit.so\n")
	for _, source := range etcSources() {
		w.copyPublic(source)
	}
}

// writeSudo adds a copy of the guest program, which acts as sudo under that name.
func writeSudo(w *layerWriter, guest string) {
	program, err := os.ReadFile(guest)
	w.err = cmp.Or(w.err, err)
	name := filepath.Join(ownBin[1:], sudo.Name)
	w.dir(filepath.Dir(name), 0o755)
	w.fileMode(name, program, 0o755)
	// This comes last, since a change of owner clears the bit.
	w.err = cmp.Or(w.err, os.Chmod(filepath.Join(w.root, name), 0o755|fs.ModeSetuid))
}

// pythons are the places where a system may have a program that is called python.
var pythons = []string{"/usr/local/bin/python", "/usr/bin/python"}

// writePython makes python another name for python3, on a system that has only the latter.
func writePython(w *layerWriter) {
	for _, path := range pythons {
		if _, err := os.Stat(path); err == nil {
			return
		}
	}
	w.link(filepath.Join(ownBin[1:], "python"), "/usr/bin/python3")
}

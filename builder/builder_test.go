//go:build linux

package builder_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tiffin-sandbox/tiffin/adapters/images"
	"github.com/tiffin-sandbox/tiffin/adapters/snapshots"
	"github.com/tiffin-sandbox/tiffin/builder"
	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/testing/testrig"
)

// A rig builds in one state folder, where the image "base" is BusyBox.
type rig struct {
	*testing.T
	client *core.Client
	dir    string
	log    []string
}

func newRig(t *testing.T, files map[string]string) *rig {
	r := &rig{T: t, client: testrig.Client(t), dir: t.TempDir()}
	sb, err := r.client.Create(t.Context(), core.Spec{Image: "archive:" + testrig.OCIArchive(t, testrig.BusyBoxImage(t), "b:1")})
	r.must(err)
	config := &core.ImageConfig{Env: []string{"PATH=/bin"}, Cmd: []string{"sh"}}
	_, err = sb.Snapshot(t.Context(), core.SnapshotOptions{Name: "base", Config: config})
	r.must(errors.Join(err, sb.Kill(t.Context())))
	r.write(files)
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) write(files map[string]string) {
	for name, text := range files {
		name = filepath.Join(r.dir, name)
		r.must(errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, []byte(text), 0o644), os.Chmod(name, 0o644)))
	}
}

func (r *rig) try(opts builder.Options) (core.Snapshot, error) {
	r.log = nil
	opts.Log = func(line string) { r.log = append(r.log, line) }
	return builder.Build(r.Context(), r.client, r.dir, opts)
}

func (r *rig) build(opts builder.Options) core.Snapshot {
	r.Helper()
	built, err := r.try(opts)
	r.must(err)
	return built
}

func (r *rig) output(image, script string) string {
	r.Helper()
	sb, err := r.client.Create(r.Context(), core.Spec{Image: image, Ephemeral: true})
	r.must(err)
	defer sb.Close()
	result, err := sb.Commands.Run(r.Context(), core.Command{Script: script, CombineOutput: true})
	r.must(err)
	return result.Stdout
}

func (r *rig) expect(image, script, want string) {
	r.Helper()
	if got := r.output(image, script); got != want {
		r.Errorf("%s:\n got %q\nwant %q", script, got, want)
	}
}

func TestStagesAndFiles(t *testing.T) {
	r := newRig(t, map[string]string{
		"src/a.txt": "a\n", "src/sub/b.txt": "b\n", "src/secret.env": "x", "logs/old": "x", "logs/keep/me": "kept\n",
		".dockerignore": "\ufeff**/*.env\r\nlogs\r\n!logs/keep\r\n",
		"Dockerfile": strings.ReplaceAll(`ARG BASE=base
FROM $BASE AS unused
RUN false
FROM ${BASE} AS First
ARG WORD=default
WORKDIR /out
RUN <<EOF
echo $WORD >word
ln -s word link
EOF
RUN <<"EOF"
#!/bin/awk -f
BEGIN { print "awk" >"/out/program" }
EOF
FROM base
ENV A=1 B="two words"
ENV A=2 C=$A
WORKDIR /app
COPY src logs ./
COPY --chmod=750 src/*.txt nothing* globbed/
COPY src/a.txt /new/deep/renamed
COPY --from=first /out out
COPY <<EOF /note
B is "$B"
EOF
RUN cat <<'EOF' >>/note
$B
EOF
`, "\n", "\r\n"),
	})
	r.build(builder.Options{Tag: "app", Args: map[string]string{"WORD": "given"}})
	r.expect("app", `find . ! -type d | sort | xargs; cat out/link out/program /note /new/deep/renamed; stat -c %a globbed/a.txt; echo $PWD $A $C [$WORD]`,
		"./a.txt ./globbed/a.txt ./keep/me ./out/link ./out/program ./out/word ./sub/b.txt\n"+
			"given\nawk\nB is \"two words\"\n$B\na\n750\n/app 2 1 []\n")
	r.expect(r.build(builder.Options{Target: "first"}).ID, "cat word", "default\n")
}

func TestOwners(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("a sandbox may have only one user")
	}
	r := newRig(t, map[string]string{"f": "", "Dockerfile": `FROM base AS made
RUN echo app:x:1234:99::/:/bin/sh >>/etc/passwd
COPY --chown=app f /owned/f
COPY --chown=7 f /number
USER app
WORKDIR /home/app
RUN id -u >id
FROM base
COPY --from=made /owned /home/app/id /number /copied/
COPY f /copied/plain
USER 1234
`})
	r.expect(r.build(builder.Options{}).ID, "cd /copied; id -u; cat id; stat -c '%n %u:%g' . *", "1234\n1234\n. 0:0\nf 1234:99\nid 1234:99\nnumber 7:7\nplain 0:0\n")
}

func TestTheCache(t *testing.T) {
	const stamp = "RUN head -c 9 /dev/urandom | md5sum >"
	r := newRig(t, map[string]string{"lock": "1", "code": "1", "Dockerfile": "FROM base\nCOPY lock /\n" + stamp + "/early\nARG V\nCOPY code /\n" + stamp + "/late\n"})
	stamps := func(opts builder.Options) []string {
		opts.Tag = "app"
		return strings.Split(r.output(r.build(opts).Name, "cat /early /late"), "\n")
	}
	last := stamps(builder.Options{})
	for _, c := range []struct {
		name        string
		files       map[string]string
		opts        builder.Options
		early, late bool // whether each step runs again
	}{
		{name: "the same contents", files: map[string]string{"lock": "1", "other": "x"}},
		{name: "other code", files: map[string]string{"code": "2"}, late: true},
		{name: "an argument", opts: builder.Options{Args: map[string]string{"V": "1"}}, late: true},
		{name: "another lock", files: map[string]string{"lock": "2"}, early: true, late: true},
		{name: "no cache", opts: builder.Options{NoCache: true}, early: true, late: true},
		{name: "another tenant", opts: builder.Options{Tenant: "other"}, early: true, late: true},
	} {
		r.write(c.files)
		now := stamps(c.opts)
		if (now[0] != last[0]) != c.early || (now[1] != last[1]) != c.late {
			t.Errorf("with %s, the stamps went from %q to %q", c.name, last, now)
		}
		last = now
	}
	_, err := r.client.Prune(t.Context())
	r.must(err)
	if left, _ := r.client.Snapshots(t.Context()); len(left) != 2 {
		t.Errorf("a prune left %v, want the base and the tag", left)
	}
	r.expect("app", "cat /code", "2")
}

func TestMountsAndArchives(t *testing.T) {
	var packed bytes.Buffer
	compressed := gzip.NewWriter(&packed)
	archive := tar.NewWriter(compressed)
	r := newRig(t, nil)
	r.must(errors.Join(
		archive.WriteHeader(&tar.Header{Name: "../../in/f", Mode: 0o600}),
		archive.WriteHeader(&tar.Header{Name: "twin", Typeflag: tar.TypeLink, Linkname: "in/f", Mode: 0o600}),
		archive.Close(), compressed.Close(),
	))
	r.write(map[string]string{"data.tgz": packed.String(), "plain": "text\n", "Dockerfile": `FROM base
ADD data.tgz plain /added/
RUN mkdir /cache; echo mine >/cache/own
RUN --mount=type=cache,target=/cache --mount=source=plain,target=/new/bound --network=none \
  test ! -e /cache/own && touch /cache/junk && cp /new/bound /seen
RUN sleep 600 &
`})
	r.expect(r.build(builder.Options{}).ID, "cd /added; stat -c '%n %h' in/f plain; ls -A /cache; cat /seen; ls -A / | grep -c 'new\\|tiffin'", "in/f 2\nplain 1\nown\ntext\n0\n")
}

func TestSettingsAreExported(t *testing.T) {
	r := newRig(t, map[string]string{"f": "x", "Dockerfile": `FROM scratch AS parent
CMD ["dropped"]
ONBUILD COPY f /triggered
FROM parent
LABEL a="b c"
EXPOSE 80 53/udp
VOLUME ["/data"]
STOPSIGNAL SIGINT
SHELL ["/bin/bash", "-c"]
ENTRYPOINT exec serve
HEALTHCHECK --interval=5s CMD ["check"]
`})
	built := r.build(builder.Options{})
	file, err := os.Create(filepath.Join(t.TempDir(), "image.tar"))
	r.must(err)
	r.must(errors.Join(snapshots.Export(t.Context(), r.client, built.ID, "", file), file.Close()))
	img, err := images.Store{Home: t.TempDir()}.Get(t.Context(), "archive:"+file.Name())
	r.must(err)
	const want = `{"Healthcheck":{"Test":["CMD","check"],"Interval":5000000000},"Entrypoint":["/bin/bash","-c","exec serve"],` +
		`"Env":["PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"],"Labels":{"a":"b c"},"Volumes":{"/data":{}},` +
		`"ExposedPorts":{"53/udp":{},"80/tcp":{}},"StopSignal":"SIGINT","Shell":["/bin/bash","-c"]}`
	if got := string(img.RawSettings()); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if paths, err := snapshots.Files(t.Context(), r.client, built.ID); err != nil || !slices.Equal(paths, []string{"/triggered"}) {
		t.Errorf("the image has %q (%v), want only what ONBUILD copied", paths, err)
	}
}

func TestFailuresNameTheirLine(t *testing.T) {
	r := newRig(t, map[string]string{"f": "", "g": "", "hidden": "", ".dockerignore": "hidden"})
	r.must(os.Symlink("/etc/passwd", filepath.Join(r.dir, "outside")))
	for text, want := range map[string]string{
		`RUN echo before; printf '\033]0;title\007'; exit 3`: "exit code 3\nbefore",
		"RUN --mount=type=secret,id=a true":                  `not "secret"`,
		"RUN --security=insecure true":                       `"--security"`,
		"RUN wget -q http://refused.test":                    "--allow refused.test",
		"ADD https://refused.test/f /":                       "use RUN",
		"COPY missing /":                                     `no "missing"`,
		"COPY hidden /":                                      ".dockerignore",
		"COPY outside /":                                     `no "outside"`,
		"COPY ../../etc/passwd /":                            "there is no",
		"COPY f g /one":                                      "end it with a slash",
		"COPY --chown=ghost f /":                             `no "ghost"`,
		"COPY --from=dir:/etc passwd /":                      "a path of this machine",
		"FROM --platform=linux/s390x base":                   "only for this machine's platform",
		"FETCH x":                                            "no such instruction",
		"RUN <<EOF":                                          "unterminated heredoc",
	} {
		_, err := r.try(builder.Options{Text: "FROM base\n\n" + text})
		if err == nil || !strings.Contains(err.Error(), "line 3: ") || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\x1b") {
			t.Errorf("%s: got %v, want line 3 and %q", text, err, want)
		}
	}
	if _, err := r.try(builder.Options{Text: "FROM base\nRUN true\nFETCH x"}); err == nil || len(r.log) > 0 {
		t.Errorf("got %v after %q, want a refusal before any step", err, r.log)
	}
	if _, err := r.try(builder.Options{Text: "FROM base", Tag: "Not:valid"}); !errors.Is(err, core.ErrInvalid) || len(r.log) > 0 {
		t.Errorf("a bad tag gave %v after %q", err, r.log)
	}
	if live, err := r.client.List(t.Context(), nil); err != nil || len(live) > 0 {
		t.Errorf("failed builds left %v (%v)", live, err)
	}
}

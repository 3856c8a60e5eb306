//go:build linux

package upgrade

import (
	"os"
	"strings"
	"testing"

	"github.com/tiffin-sandbox/tiffin/internal/testing/testrig"
)

const (
	// image is the name under which the old program stores the image of every sandbox.
	image = "tiffin.test/busybox:1"
	// stampScript writes a file that is different each time that it runs.
	stampScript = "cat /proc/sys/kernel/random/uuid >/stamp"
)

// A check looks with today's program at what an old one left.
type check func(t *testing.T, current program)

// stateCases each store something with the old program, and return its check.
var stateCases = []struct {
	name  string
	write func(t *testing.T, old program) check
}{
	{"running sandbox", writeRunningSandbox},
	{"paused sandbox", writePausedSandbox},
	{"network policy", writeNetworkPolicy},
	{"repo baseline", writeRepoBaseline},
	{"snapshot", writeSnapshot},
	{"setup result", writeSetupResult},
	{"volume", writeVolume},
	{"audit trail", writeAuditTrail},
	{"batch results", writeBatchResults},
	{"configured server", writeConfiguredServer},
	{"default server", writeDefaultServer},
}

// listings are the commands whose JSON must say after an upgrade all that it did before.
var listings = []string{"ls", "snapshot ls", "image ls", "volume ls"}

// The old program fills one state directory, as a user's would be, and today's program
// then takes it over while the old guests and gateways still run.
func TestStateOpensWhole(t *testing.T) {
	forEachRelease(t, func(t *testing.T, r release) {
		testrig.Client(t) // This skips the test on a machine with no namespaces.
		old, current := r.programs(t)

		archive := testrig.OCIArchive(t, testrig.BusyBoxImage(t), image)
		old.run(t, "image", "load", archive)
		must(t, os.Remove(archive))
		var checks []check
		for _, c := range stateCases {
			checks = append(checks, c.write(t, old))
		}
		listed := make(map[string]any)
		for _, listing := range listings {
			listed[listing] = old.json(t, strings.Fields(listing)...)
		}

		// A sweep must take nothing that the old program stored for debris.
		equal(t, "removed by the first sweep", current.run(t, "prune", "--keep-logs"), "")
		t.Run("listings", func(t *testing.T) {
			for listing, want := range listed {
				includes(t, listing, current.json(t, strings.Fields(listing)...), want)
			}
		})
		t.Run("image", func(t *testing.T) {
			got := current.run(t, "run", "--image", image, "--", "sh", "-c", "echo $IMAGE_MODE")
			equal(t, "the image's variable", got, testrig.ImageEnv["IMAGE_MODE"])
		})
		for i, c := range stateCases {
			t.Run(c.name, func(t *testing.T) { checks[i](t, current) })
		}
	})
}

// create makes a sandbox of the stored image that outlasts the test, and returns its id.
func (p program) create(t *testing.T, flags ...string) string {
	t.Helper()
	return p.run(t, append([]string{"create", "--image", image, "--ttl", "30m"}, flags...)...)
}

func writeSnapshot(t *testing.T, old program) check {
	id := old.create(t, "--workdir", "/srv/app")
	old.sh(t, id, "echo saved >note && chmod 640 note && ln -s note link && rm /bin/yes")
	snapshotID := old.run(t, "snapshot", "create", id, "--name", "saved")
	old.run(t, "kill", id)

	return func(t *testing.T, current program) {
		const script = "pwd; cat link; stat -c %a note; test ! -e /bin/yes"
		for _, reference := range []string{"saved", snapshotID} {
			got := current.run(t, "run", "--image", reference, "--", "sh", "-c", script)
			equal(t, "the files of "+reference, got, "/srv/app\nsaved\n640")
		}
		current.run(t, "snapshot", "rm", "saved")
	}
}

func writeSetupResult(t *testing.T, old program) check {
	args := []string{"run", "--image", image, "--setup", stampScript, "--", "cat", "/stamp"}
	stamp := old.run(t, args...)
	old.create(t, "--setup", stampScript) // A prune takes a result that no sandbox uses.

	return func(t *testing.T, current program) {
		equal(t, "the stamp of the one run of the script", current.run(t, args...), stamp)
	}
}

func writeVolume(t *testing.T, old program) check {
	run := func(t *testing.T, p program, script string) string {
		t.Helper()
		return p.run(t, "run", "--image", image, "--volume", "cache:/cache", "--", "sh", "-c", script)
	}
	run(t, old, "echo old >/cache/log")

	return func(t *testing.T, current program) {
		equal(t, "the volume's file", run(t, current, "echo new >>/cache/log; cat /cache/log"), "old\nnew")
		current.run(t, "volume", "rm", "cache")
	}
}

// The trail is that of a sandbox that has ended.
func writeAuditTrail(t *testing.T, old program) check {
	id := old.create(t)
	old.sh(t, id, "echo audited")
	old.run(t, "cp", writeFile(t, t.TempDir(), "input", "text"), id+":/input")
	old.run(t, "kill", id)
	events := old.json(t, "logs", id)

	return func(t *testing.T, current program) {
		includes(t, "logs", current.json(t, "logs", id), events)
		_, err := current.try("exec", id, "--", "true")
		if err == nil || !strings.Contains(err.Error(), "killed") {
			t.Errorf("a command in the sandbox gave %v, want an error that says that it was killed", err)
		}
	}
}

// A batch that resumes keeps the old results, and runs only the task that is new.
func writeBatchResults(t *testing.T, old program) check {
	const tasks = `{"id": "passes", "command": "` + stampScript + `", "collect": ["/stamp"]}
{"id": "fails", "files": {"job.sh": "exit 3"}, "command": ["sh", "job.sh"], "timeout": "5m", "env": {"A": "b"}}
`
	dir := t.TempDir()
	results := writeFile(t, dir, "results.jsonl", "")
	args := []string{"batch", writeFile(t, dir, "tasks.jsonl", tasks), "--image", image, "-e", "B=c", "--output", results}
	old.run(t, args...)
	before := readFile(t, results)
	equal(t, "the number of results", strings.Count(before, "\n"), 2)

	return func(t *testing.T, current program) {
		writeFile(t, dir, "tasks.jsonl", tasks+`{"id": "added", "command": "true"}`)
		current.run(t, args...)
		after := readFile(t, results)
		added, kept := strings.CutPrefix(after, before)
		if !kept || strings.Count(added, "\n") != 1 || !strings.Contains(added, `"added"`) {
			t.Errorf("the results are:\n%s\nwant these, and one for the added task:\n%s", after, before)
		}
	}
}

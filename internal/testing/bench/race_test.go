package bench

import (
	"fmt"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/testing/testrig"
)

// afterExec is how long the daemon may go on clearing up after docker exec has returned.
const afterExec = 30 * time.Millisecond

// A race times two ways of doing the same thing, by turns.
type race struct {
	rounds int
	// gap is a pause before each run, which lets the kernel's caches and deferred
	// work settle as they do between real requests.
	gap time.Duration
	// against names the baseline.
	against          string
	baseline, tiffin func()
	// reset, if not nil, runs after each round and is not timed.
	reset func()
}

// run reports both medians, and Tiffin's as a multiple of the baseline's.
func (r race) run(b *testing.B) {
	var baseline, tiffin []time.Duration
	for range 1 + r.rounds {
		baseline, tiffin = append(baseline, r.time(r.baseline)), append(tiffin, r.time(r.tiffin))
		if r.reset != nil {
			r.reset()
		}
	}
	baseline, tiffin = baseline[1:], tiffin[1:] // The first round fills caches, and may build the guest.
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(milliseconds(median(tiffin)), "ms(tiffin)")
	b.ReportMetric(milliseconds(median(baseline)), "ms("+r.against+")")
	b.ReportMetric(float64(median(tiffin))/float64(median(baseline)), "ratio")
}

func (r race) time(fn func()) time.Duration {
	time.Sleep(r.gap)
	start := time.Now()
	fn()
	return time.Since(start)
}

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// program returns a function that runs a program on the host.
func program(b *testing.B, name string, args ...string) func() {
	path, err := exec.LookPath(name)
	if err != nil {
		testrig.Missing(b, "%s is not installed", name)
	}
	return func() {
		if output, err := exec.Command(path, args...).CombinedOutput(); err != nil {
			b.Fatalf("%s: %v: %s", name, err, output)
		}
	}
}

func bubblewrap(b *testing.B) func() {
	return program(b, "bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", "true")
}

func create(b *testing.B, client *core.Client, spec core.Spec) *core.Sandbox {
	sb, err := client.Create(b.Context(), spec)
	if err != nil {
		b.Fatal(err)
	}
	return sb
}

// runTrue returns a function that runs true in a sandbox.
func runTrue(b *testing.B, sb *core.Sandbox) func() {
	return func() {
		if res, err := sb.Commands.Run(b.Context(), core.Exec("true")); err != nil || res.ExitCode != 0 {
			b.Fatalf("run true: %+v, %v", res, err)
		}
	}
}

// wholeLife returns a function that creates a sandbox, runs true and kills it.
func wholeLife(b *testing.B, client *core.Client, spec core.Spec) func() {
	return func() {
		sb := create(b, client, spec)
		runTrue(b, sb)()
		if err := sb.Kill(b.Context()); err != nil {
			b.Fatal(err)
		}
	}
}

// fill returns a script that writes so many folders, each with 10 MB in 1,000 files.
func fill(folders int) string {
	return fmt.Sprintf(`for i in $(seq %d); do
		mkdir $i && head -c 10000000 /dev/urandom | split -a 3 -b 10000 - $i/ || exit
	done`, folders)
}

func must(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func shell(b *testing.B, sb *core.Sandbox, script string) {
	if res, err := sb.Commands.Run(b.Context(), core.Shell(script)); err != nil || res.ExitCode != 0 {
		b.Fatalf("%s: %+v, %v", script, res, err)
	}
}

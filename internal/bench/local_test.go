package bench

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/testrig"
)

// BenchmarkLife is a create, a first command and a kill, with the default limits.
func BenchmarkLife(b *testing.B) {
	life := wholeLife(b, testrig.Client(b), core.Spec{})
	b.Run("back-to-back", race{rounds: 200, against: "bwrap", baseline: bubblewrap(b), tiffin: life}.run)
	b.Run("100ms-apart", race{rounds: 50, gap: 100 * time.Millisecond, against: "bwrap", baseline: bubblewrap(b), tiffin: life}.run)
}

// BenchmarkCommand is a further command. Both sides collect its output.
func BenchmarkCommand(b *testing.B) {
	race{rounds: 1000, against: "os/exec", baseline: program(b, "true"), tiffin: runTrue(b, testrig.Sandbox(b, core.Spec{}))}.run(b)
}

// BenchmarkIdleMemory is the private memory of a guest that has run a command.
func BenchmarkIdleMemory(b *testing.B) {
	const count = 20
	client := testrig.Client(b)
	for range count {
		sb, err := client.Create(b.Context(), core.Spec{})
		if err != nil {
			b.Fatal(err)
		}
		runTrue(b, sb)()
	}
	guests := children(b)
	if len(guests) != count {
		b.Fatalf("found %d guests of %d", len(guests), count)
	}
	private, kibibytes := regexp.MustCompile(`Private_\w+:\s+(\d+) kB`), 0
	for _, pid := range guests {
		usage, err := os.ReadFile("/proc/" + pid + "/smaps_rollup")
		if err != nil {
			b.Skipf("only root may look into a guest: %v", err)
		}
		for _, match := range private.FindAllSubmatch(usage, -1) {
			n, _ := strconv.Atoi(string(match[1]))
			kibibytes += n
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(kibibytes)*1024/1e6/count, "MB/sandbox")
}

// children returns the pids of this process's children.
func children(b *testing.B) (pids []string) {
	files, err := filepath.Glob("/proc/[0-9]*/status")
	if err != nil {
		b.Fatal(err)
	}
	for _, file := range files {
		if status, _ := os.ReadFile(file); strings.Contains(string(status), "\nPPid:\t"+strconv.Itoa(os.Getpid())+"\n") {
			pids = append(pids, filepath.Base(filepath.Dir(file)))
		}
	}
	return pids
}

package bench

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tiffin-sandbox/tiffin/internal/testing/testrig"
)

const batchSize = 1000

// A batchCost is what one tiffin batch took.
type batchCost struct {
	// toFirst is the time to the first result, which covers what is prepared once, and total that to its exit.
	toFirst, total time.Duration
	// early and late are the program's resident megabytes at a fifth of the results, and near their end.
	early, late float64
}

// BenchmarkBatch sets 1,000 trials of a task whose set-up leaves 500 MB in 50,000 files against
// 1,000 empty tasks, first as they are and then with a verifier for each. The set-up has run
// once before. The ratio is of the rates, from each program's start to its exit.
func BenchmarkBatch(b *testing.B) {
	client, tiffin, dir := testrig.Client(b), testrig.Tiffin(b), b.TempDir()
	b.Setenv("TIFFIN_HOME", client.Home())
	b.Setenv("TIFFIN_BACKEND", "local")
	prepared := fmt.Sprintf(`{"id": "prepared", "setup": %q, "command": ["test", "-s", "50/aaa"]`, fill(50))
	run := func(b *testing.B, tasks string, repeat int) batchCost {
		file := filepath.Join(dir, "tasks.jsonl")
		must(b, os.WriteFile(file, []byte(tasks), 0o644))
		settle(b, client)
		return timeBatch(b, exec.CommandContext(b.Context(), tiffin, "batch", file, "--repeat", strconv.Itoa(repeat)))
	}
	cold := run(b, prepared+"}", 1)

	for _, variant := range []struct{ name, end string }{
		{"plain", "}\n"},
		{"verified", `, "verifier": {"files": {"t": "x"}, "command": ["test", "-s", "t"]}}` + "\n"},
	} {
		b.Run(variant.name, func(b *testing.B) {
			var empties strings.Builder
			for id := range batchSize {
				fmt.Fprintf(&empties, `{"id": %d, "command": ["test", "-d", "."]%s`, id, variant.end)
			}
			empty, trials := run(b, empties.String(), 1), run(b, prepared+variant.end, batchSize)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(batchSize/trials.total.Seconds(), "trials/s(prepared)")
			b.ReportMetric(batchSize/empty.total.Seconds(), "tasks/s(empty)")
			b.ReportMetric(empty.total.Seconds()/trials.total.Seconds(), "ratio")
			b.ReportMetric(cold.total.Seconds(), "s(set-up)")
			b.ReportMetric(milliseconds(trials.toFirst), "ms(first)")
			b.ReportMetric(trials.early, "MB(at-200)")
			b.ReportMetric(trials.late, "MB(at-950)")
		})
	}
}

// timeBatch runs a batch in which everything must pass.
func timeBatch(b *testing.B, cmd *exec.Cmd) (cost batchCost) {
	stdout, err := cmd.StdoutPipe()
	must(b, err)
	began := time.Now()
	must(b, cmd.Start())
	resident := func() float64 {
		return megabytes(total(b, []string{fmt.Sprint("/proc/", cmd.Process.Pid)}, "status", "VmRSS:"))
	}
	results := bufio.NewScanner(stdout)
	for count := 1; results.Scan(); count++ {
		if !strings.Contains(results.Text(), `"status":"passed"`) {
			b.Fatal(results.Text())
		}
		switch count {
		case 1:
			cost.toFirst = time.Since(began)
		case 200:
			cost.early = resident()
		case 950:
			cost.late = resident()
		}
	}
	must(b, results.Err())
	must(b, cmd.Wait())
	cost.total = time.Since(began)
	return cost
}

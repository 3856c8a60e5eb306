package tools_test

import (
	"fmt"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/tools"
)

// find returns the groups of a pattern that text must match.
func (b bench) find(pattern, text string) []string {
	b.Helper()
	m := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if m == nil {
		b.Fatalf("want %s in:\n%.3000s", pattern, text)
	}
	return m[1:]
}

func (b bench) start(a args) args {
	b.Helper()
	a["background"] = true
	return args{"process_id": b.find(`process_id (\w+)`, b.ok("run_command", a))[0]}
}

// await polls a process until it says want, and returns all that it said.
func (b bench) await(process args, want string) (all string) {
	b.Helper()
	for deadline := time.Now().Add(time.Minute); !strings.Contains(all, want); time.Sleep(10 * time.Millisecond) {
		if all += b.call("process_output", process).Text + "\n"; time.Now().After(deadline) {
			b.Fatalf("no %q in:\n%.3000s", want, all)
		}
	}
	return all
}

func TestRunCommand(t *testing.T) {
	t.Parallel()
	b := newBench(t, core.Spec{}, tools.Options{})
	b.equal(b.ok("run_command", args{"command": "echo 1; echo 2 >&2; printf 3"}), "1\n2\n3\n[exit code 0]")
	b.equal(b.ok("run_command", args{"command": "cat"}), "[no output; exit code 0]")
	b.equal(b.fails("run_command", args{"command": "echo no; exit 124"}), "no\n[exit code 124]")
	b.ok("run_command", args{"command": "pwd", "workdir": "/tmp"}, "/tmp\n")
	b.ok("run_command", args{"command": "sleep 600 & echo up"}, "up\n")
	b.fails("run_command", args{"command": "kill -TERM $$"}, "SIGTERM")
	b.fails("run_command", args{"command": "no-such-program"}, "command -v")
	b.fails("run_command", args{"command": "pwd", "workdir": "nowhere"}, "nowhere", "make it first")
	b.fails("run_command", args{"command": " "}, "command is empty")
	b.fails("run_command", args{"command": "true", "timeout_seconds": -1}, "negative")
	b.equal(b.ok("run_command", args{"command": `printf '\033[31mred\033[0m\033]0;title\007\r\n\0\0\377é'`}),
		"red\n\uFFFDé\n[exit code 0]")
}

func TestTimeouts(t *testing.T) {
	t.Parallel()
	b := newBench(t, core.Spec{}, tools.Options{Timeout: 100 * time.Millisecond, MaxTimeout: 300 * time.Millisecond})
	b.fails("run_command", args{"command": "sleep 600"}, "timed out after 0.1s", "Raise timeout_seconds (at most 0.3)")
	b.fails("run_command", args{"command": "sleep 600", "timeout_seconds": 0.2}, "timed out after 0.2s")
	b.fails("run_command", args{"command": "sleep 600", "timeout_seconds": 1e300}, "after 0.3s, the longest allowed")
	b.await(b.start(args{"command": "sleep 0.5"}), "[ended: exit code 0]")
	b.await(b.start(args{"command": "sleep 600", "timeout_seconds": 0.1}), "[ended: timed out]")
}

func TestLongOutputIsSaved(t *testing.T) {
	t.Parallel()
	b := newBench(t, core.Spec{}, tools.Options{MaxOutput: 2048})
	const lines = 400_000 // several times what the host holds
	text := b.fails("run_command", args{"command": fmt.Sprintf("seq %d; exit 2", lines)}, "1\n2\n3\n", "\n400000\n[exit code 2]")
	if len(text) > 2048+300 {
		t.Errorf("the result has %d bytes", len(text))
	}
	m := b.find(`(\d+)\n\[\d+ bytes left out, in lines (\d+)-(\d+)\. The whole output is in (\S+): .* offset (\d+),.*\]\n(\d+)`, text)
	n := func(i int) int { v, _ := strconv.Atoi(m[i]); return v }
	if n(0)+1 != n(1) || n(1) != n(4) || n(2)+1 != n(5) {
		t.Errorf("the lines do not add up: %q", m)
	}
	b.ok("read_file", args{"path": m[3], "offset": n(4), "limit": 1}, m[4]+"\t"+m[4]+"\n")
	b.ok("run_command", args{"command": fmt.Sprintf("seq %d | cmp - %s", lines, m[3])})

	if text := b.ok("run_command", args{"command": "printf %2048s x"}); strings.Contains(text, "left out") {
		t.Errorf("output that just fits was cut: %q", text)
	}
	b.ok("run_command", args{"command": "printf %2049s x"}, "1 byte left out, in lines 1-1")
}

func TestOutputThatCannotBeSaved(t *testing.T) {
	t.Parallel()
	b := newBench(t, core.Spec{}, tools.Options{})
	b.write("/tmp/tiffin-output", "in the way")
	b.ok("run_command", args{"command": "seq 400000"}, "could not be saved", "400000\n[exit code 0]")
}

// Not parallel: it measures the heap.
func TestFloodTakesFlatMemory(t *testing.T) {
	b := newBench(t, core.Spec{}, tools.Options{MaxSaved: 3 << 20})
	done, peak := make(chan struct{}), make(chan uint64)
	go func() {
		var most uint64
		for stats := new(runtime.MemStats); ; {
			runtime.ReadMemStats(stats)
			most = max(most, stats.HeapAlloc)
			select {
			case <-time.After(5 * time.Millisecond):
			case <-done:
				peak <- most
				return
			}
		}
	}()
	text := b.ok("run_command", args{"command": "head -c 256M /dev/zero; echo end"}, "Only the first 3145728 bytes", "end\n")
	close(done)
	if most := <-peak; most > 64<<20 {
		t.Errorf("the heap grew to %d MiB", most>>20)
	}
	b.ok("run_command", args{"command": "wc -c " + b.find(`are in (\S+):`, text)[0]}, "3145728 ")
}

func TestBackground(t *testing.T) {
	t.Parallel()
	b := newBench(t, core.Spec{}, tools.Options{})
	b.fails("process_output", args{"process_id": "1"}, "Start one with run_command")

	p := b.start(args{"command": "echo first; until [ -e go ]; do sleep 0.01; done; echo second >&2; sleep 600"})
	b.await(p, "first\n[still running]")
	b.ok("process_output", p, "no new output")
	b.write("go", "")
	if got := b.await(p, "second"); strings.Contains(got, "first") {
		t.Errorf("output was shown twice: %q", got)
	}
	b.fails("kill_process", args{"process_id": "1"}, p["process_id"].(string), "echo first")
	b.ok("kill_process", p, "[ended: killed by SIGKILL")
	b.ok("kill_process", p, "[ended: killed by SIGKILL")

	p = b.start(args{"command": "seq 1000000; touch printed; exit 3"})
	b.ok("run_command", args{"command": "until [ -e printed ]; do sleep 0.01; done"})
	b.find(`(?s)of earlier output are gone.*left out.*\n1000000\n`, b.await(p, "[ended: exit code 3]"))
	b.fails("process_output", p, "exit code 3")
}

func TestOneSetServesManySandboxes(t *testing.T) {
	t.Parallel()
	one, two := newBench(t, core.Spec{}, tools.Options{}), newBench(t, core.Spec{}, tools.Options{})
	two.set = one.set
	one.ok("write_file", args{"path": "f", "content": "one"})
	two.fails("read_file", args{"path": "f"})
	two.fails("process_output", one.start(args{"command": "true"}), "no process")
}

package bench

import (
	"testing"
	"time"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/testing/testrig"
)

func stop(b *testing.B, sb *core.Sandbox) {
	if err := sb.Stop(b.Context()); err != nil {
		b.Fatal(err)
	}
}

func kill(b *testing.B, sb *core.Sandbox) {
	if err := sb.Kill(b.Context()); err != nil {
		b.Fatal(err)
	}
}

// BenchmarkWake sets a command in a stopped sandbox, which has 1 GB of changes in 100,000
// files, against a create and a command.
func BenchmarkWake(b *testing.B) {
	client := testrig.Client(b)
	sb := create(b, client, core.Spec{})
	shell(b, sb, fill(100))
	stop(b, sb)

	var fresh *core.Sandbox
	race{
		rounds: 50, gap: 50 * time.Millisecond, against: "create",
		baseline: func() {
			fresh = create(b, client, core.Spec{})
			runTrue(b, fresh)()
		},
		tiffin: runTrue(b, sb),
		reset: func() {
			kill(b, fresh)
			stop(b, sb)
		},
	}.run(b)
}

// BenchmarkStopped sets a create beside 10,000 stopped sandboxes against one in an empty
// state folder. It fails if they hold any process.
func BenchmarkStopped(b *testing.B) {
	empty, crowded := testrig.Client(b), testrig.Client(b)
	for range 10_000 {
		sb := create(b, crowded, core.Spec{})
		stop(b, sb)
		if err := sb.Close(); err != nil {
			b.Fatal(err)
		}
	}
	guests(b, 0)

	var first, second *core.Sandbox
	race{
		rounds: 200, gap: 20 * time.Millisecond, against: "alone",
		baseline: func() { first = create(b, empty, core.Spec{}) },
		tiffin:   func() { second = create(b, crowded, core.Spec{}) },
		reset: func() {
			kill(b, first)
			kill(b, second)
		},
	}.run(b)
}

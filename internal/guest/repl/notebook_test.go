//go:build linux

package repl_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/testing/testrig"
)

func TestMagics(t *testing.T) {
	n := newNotebook(t, "python", core.Spec{})
	n.check(
		step{"\n    import os\n    n = 3\n    n", "=3;"},
		step{"!echo {n} $n {{n}} ${UNSET:-x}", "3 3 {n} x\n"},
		step{"lines = !printf 'a\\nb'\nlines[1]", "='b';"},
		step{"%time n + 1", "Wall time: …"},
		step{"_", "=4;"},
		step{"%%time\nm = 8", "Wall time: …"},
		step{"%env V=1\nos.environ['V'], m", "=('1', 8);…"},
		step{"%%bash\necho $V\necho e >&2", "1\nstderr:e\n"},
		step{"%%bash\nexit 3", "exit status 3…"},
		step{"%%capture c\nprint('hidden')\n!echo too", ""},
		step{"c.stdout", "='hidden\\ntoo\\n';"},
		step{"%cd /tmp", "/tmp\n"},
		step{"%%writefile made.py\nv = 9 % 5", "Writing made.py\n"},
		step{"%run made.py\nv, os.getcwd()", "=(4, '/tmp');"},
		step{"%nonesuch 1", "the magic %nonesuch is not one of…"},
		step{"%%nonesuch\n1", "the magic %%nonesuch is not one of…"},
		step{"rest = (7\n% 4)\n%pwd\nrest", "=3;"},
	)
}

func TestPackageIsFoundOnceInstalled(t *testing.T) {
	n := newNotebook(t, "python", core.Spec{})
	if e := n.run(core.Cell{Code: "import pip"}); e.Error != nil {
		testrig.Missing(t, "install python3-pip: %v", e.Error)
	}
	const makeWheel = `import zipfile
with zipfile.ZipFile("lunch-1-py3-none-any.whl", "w") as wheel:
    wheel.writestr("lunch.py", "dish = 'dal'")
    wheel.writestr("lunch-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: lunch\nVersion: 1\n")
    wheel.writestr("lunch-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
    wheel.writestr("lunch-1.dist-info/RECORD", "")`
	n.check(
		step{makeWheel, ""},
		step{"import lunch", "ModuleNotFoundError…"},
		step{"%pip install --no-index lunch-1-py3-none-any.whl", "Successfully installed lunch-1…"},
		step{"import lunch; lunch.dish", "='dal';"},
	)
}

func TestOneEventLoop(t *testing.T) {
	n := newNotebook(t, "python", core.Spec{})
	n.check(
		step{"import asyncio\nloop = asyncio.get_running_loop()\ntask = asyncio.create_task(asyncio.sleep(0.01, 6))", ""},
		step{"await task, asyncio.get_running_loop() is loop", "=(6, True);"},
		step{"asyncio.get_event_loop() is loop", "=True;"},
	)
}

func TestEachPrintArrivesWhole(t *testing.T) {
	n := newNotebook(t, "python", core.Spec{})
	var pieces []string
	n.run(core.Cell{
		Code:   "import time\nfor _ in range(100): print('a', 1, 'b'); time.sleep(0.001)",
		Stdout: writerFunc(func(piece string) { pieces = append(pieces, piece) }),
	})
	for _, piece := range pieces {
		if strings.ReplaceAll(piece, "a 1 b\n", "") != "" {
			t.Fatalf("got a part of a line: %q", piece)
		}
	}
	if got := strings.Count(strings.Join(pieces, ""), "\n"); got != 100 {
		t.Errorf("got %d lines, want 100", got)
	}
}

type writerFunc func(piece string)

func (f writerFunc) Write(piece []byte) (int, error) {
	f(string(piece))
	return len(piece), nil
}

func TestDisplayCalls(t *testing.T) {
	n := newNotebook(t, "python", core.Spec{})
	n.check(step{"display({'text/html': '<i>', 'text/plain': 'I'}, raw=True)", "shown:I html:<i>;"})
	if e := n.run(core.Cell{Code: "from PIL import Image"}); e.Error != nil {
		testrig.Missing(t, "install python3-pil: %v", e.Error)
	}
	n.check(
		step{"image = Image.new('RGB', (2, 2)); image.show()", " png:\x89PNG;…"},
		step{"image.save('quiet.png')", ""},
	)
}

func TestTypeScript(t *testing.T) {
	node := os.Getenv("TIFFIN_TEST_NODE22")
	if node == "" {
		testrig.Missing(t, "set TIFFIN_TEST_NODE22 to a Node.js that strips types")
	}
	n := newNotebook(t, "typescript", core.Spec{
		Mounts: []core.Mount{{Source: filepath.Dir(filepath.Dir(node)), Target: "/opt/node"}},
		Env:    map[string]string{"PATH": "/opt/node/bin:/usr/bin:/bin"},
	})
	n.check(
		step{"interface Box { n: number }\nconst box: Box = { n: await Promise.resolve(2) }", ""},
		step{"const twice = <T,>(x: T): T[] => [x, x]; twice<number>(box.n).length", "=2;"},
		step{"let x: = 1", "SyntaxError…"},
	)
}

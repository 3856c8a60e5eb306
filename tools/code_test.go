package tools_test

import (
	"strings"
	"testing"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/testing/testrig"
	"github.com/tiffin-sandbox/tiffin/tools"
)

func pythonBench(t *testing.T, opts tools.Options) bench {
	t.Helper()
	t.Parallel()
	b := newBench(t, core.Spec{}, opts)
	if b.call("run_command", args{"command": "command -v python3"}).Failed {
		testrig.Missing(t, "python3 is not installed in /usr")
	}
	return b
}

func TestRunCode(t *testing.T) {
	b := pythonBench(t, tools.Options{})
	b.equal(b.ok("run_code", args{"code": "n = 5"}), "[no output]")
	b.equal(b.ok("run_code", args{"code": "print('\\x1b[31mred', end=''); n + 1"}), "red\n6\n")
	b.equal(b.ok("run_code", args{"code": "echo $((6*7))", "language": "Bash"}), "42\n")
	b.fails("run_code", args{"code": "n / 0"}, "line 1", "[ZeroDivisionError: division by zero]")
	b.fails("run_code", args{"code": "while True: pass", "timeout_seconds": 0.2}, "0.2s: raise timeout_seconds", "Variables are kept")
	b.ok("run_code", args{"code": "'x' * 100000 + str(n)", "timeout_seconds": 1e300}, "left out", "x5'")
	b.fails("run_code", args{"code": "import os; os.abort()"}, "SIGABRT", "define variables and imports again")
	b.fails("run_code", args{"code": "1", "language": "cobol"}, "cobol", "python, javascript, typescript, shell")
	b.fails("run_code", args{"code": "\n"}, "code is empty")
}

func TestRunCodeFigures(t *testing.T) {
	b := pythonBench(t, tools.Options{})
	original := string(encodePNG(t, noise(9000, 20)))
	b.write("good", original)
	b.write("damaged", original[:100])
	b.write("text", "not a PNG")
	b.ok("run_code", args{"code": definePicture})
	res := b.call("run_code", args{"code": "Picture('good')"})
	if len(res.Images) != 1 || res.Images[0].MediaType != "image/png" {
		t.Fatalf("got %+v, want one PNG", res)
	}
	b.equal(res.Text, "[figure 1 is saved as "+res.Images[0].Path+"; 9000x20 pixels, shown at 1568x3]")
	b.equal(b.read(res.Images[0].Path), original)

	res = b.call("run_code", args{"code": "display(Picture('text'), Picture('damaged'))"})
	if len(res.Images) != 0 || !strings.Contains(res.Text, "not shown, because the image is damaged") {
		t.Errorf("got %+v, want no image", res)
	}
	res = b.call("run_code", args{"code": "display(*[Picture('good')] * 52)"})
	if len(res.Images) != 8 || !strings.Contains(res.Text, "2 more figures not saved") {
		t.Errorf("got %d images and %s", len(res.Images), res.Text)
	}
}

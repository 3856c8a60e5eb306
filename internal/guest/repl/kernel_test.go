//go:build linux

package repl_test

import (
	"strings"
	"testing"

	"github.com/tiffin-sandbox/tiffin/core"
)

// These run Debian's python3-ipykernel.
func TestJupyterKernel(t *testing.T) {
	n := newNotebook(t, "jupyter:python3", core.Spec{})
	n.check(
		step{"n = 5; print('é' * 300); n + 1", strings.Repeat("é", 300) + "\n=6;"},
		step{"import sys; print('e', file=sys.stderr)", "stderr:e\n"},
		step{"from IPython.display import HTML; display(HTML('<b>'))", "shown:<IPython.core.display.HTML object> html:<b>;"},
		step{"1 / 0", "----> 1 1 / 0\n\nZeroDivisionError: division by zero…"},
		step{"display('x' * (17 << 20)); 1", "=1;dropped:1"},
	)
	n.seesVariable("import os; os.environ.get('V')", "='a=b';", "")
	n.timesOut("while True: pass")
	n.check(step{"n", "=5;"}, step{"import os; os._exit(7)", "(exit code 7), and the context's state is lost…"}, step{"n", "NameError…"})

	install := func(name, spec string) {
		t.Helper()
		if err := n.sb.Files.Write(t.Context(), "/root/.local/share/jupyter/kernels/"+name+"/kernel.json", []byte(spec)); err != nil {
			t.Fatal(err)
		}
	}
	install("mine", `{"argv": ["python3", "-m", "ipykernel", "-f", "{connection_file}"],
		"language": "Snake", "interrupt_mode": "message", "env": {"V": "${HOME}/v"}}`)
	n.language = "snake"
	n.check(step{"import os; os.environ['V']", "='/root/v';"})
	n.timesOut("while True: pass")

	install("broken", `{"argv": ["sh", "-c", "echo no runtime >&2; exit 9"]}`)
	n.language = "broken"
	n.check(step{"1", "stderr:no runtime\nInterpreterEnded: the cell did not finish; the interpreter ended (exit code 9)…"})

	if _, err := n.sb.Code.Run(t.Context(), core.Cell{Language: "cobol"}); err == nil || !strings.Contains(err.Error(), "jupyter:mine") {
		t.Errorf("an unknown language: got %v, want the kernels listed", err)
	}
}

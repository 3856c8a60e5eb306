package langchain

import (
	"encoding/json"
	"testing"
)

func TestParseInput(t *testing.T) {
	const heredoc = "cat > notes.md <<'END'\nObservation: one\n```\nThought: two\nEND"
	for input, want := range map[string]string{
		"pwd":                                    "pwd",
		"\uFEFF pwd \r\n":                        "pwd",
		"pwd\nObservation:":                      "pwd",
		"pwd\n\tObservation: /\nThought: done":   "pwd",
		"echo a\necho b":                         "echo a\necho b",
		`"echo \"a\""`:                           `echo "a"`,
		`"$CC" -o "a b"`:                         `"$CC" -o "a b"`,
		`'ls -l'`:                                "ls -l",
		`'a b' 'c'`:                              `'a b' 'c'`,
		"`ls -l`":                                "ls -l",
		"echo `date`":                            "echo `date`",
		"{ echo a; } > f":                        "{ echo a; } > f",
		"```bash\nls\npwd\n```\nThat lists it.":  "ls\npwd",
		"```\r\nls\r\n```":                       "ls",
		"```sh\nls":                              "ls",
		"echo $((1<<n))\nObservation: 2":         "echo $((1<<n))",
		heredoc:                                  heredoc,
		heredoc + "\nObservation: written":       heredoc,
		"```sh\n" + heredoc + "\n```":            heredoc,
		`{"command": "ls"}`:                      "ls",
		`{"command": "ls"} and then I will see`:  "ls",
		"{\"command\": \"ls\"}\nIt is \"short\"": "ls",
		"```json\n{\"command\": \"ls\"}\n```":    "ls",
		"```json {\"command\": \"ls\"}```":       "ls",
		`"{\"command\": \"ls\"}"`:                "ls",
		"{\"command\": \"a\n\tb\"}":              "a\n\tb",
		`{"command": " a\nObservation: b\n"}`:    " a\nObservation: b\n",
		`{"__arg1": "ls"}`:                       "ls",
		`{"__arg1": "{\"command\": \"ls\"}"}`:    "ls",
		`{"__arg1": {"command": "ls"}}`:          "ls",
	} {
		data, ok := parseInput(input, "command")
		var args map[string]string
		if err := json.Unmarshal(data, &args); !ok || err != nil || len(args) != 1 || args["command"] != want {
			t.Errorf("parseInput(%q) = %s, %v; want the command %q", input, data, ok, want)
		}
	}
}

func TestBrokenJSONIsNeverACommand(t *testing.T) {
	for _, input := range []string{
		`{"command": "ls"`, `{'command': 'ls'}`, `{command: "ls"}`, `{`, `{"command": "echo "}" > f"}`,
	} {
		if data, _ := parseInput(input, "command"); json.Valid(data) {
			t.Errorf("parseInput(%q) = %s, want it left invalid", input, data)
		}
	}
}

func TestBareInputNeedsAShorthand(t *testing.T) {
	if data, ok := parseInput("a.txt hello", ""); ok {
		t.Errorf("got %s, want a refusal", data)
	}
	if data, ok := parseInput(" ", ""); !ok || string(data) != "{}" {
		t.Errorf("blank input gave %s, %v; want no arguments", data, ok)
	}
}

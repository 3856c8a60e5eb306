package langchain

import (
	"encoding/json"
	"testing"
	"unicode/utf8"
)

func FuzzParseInput(f *testing.F) {
	for _, input := range []string{
		"'ls'\nObservation: x", "```sh\ncat <<END\n```\nEND\n```", "`ls`", `{"__arg1": "{\"command\": \"a\nb\"}"} talk`, `{command: "ls"}`,
	} {
		f.Add(input)
	}
	f.Fuzz(func(t *testing.T, input string) {
		if args, _ := parseInput(input, "command"); !json.Valid(args) && !objectStart.Match(args) {
			t.Errorf("got %q, which is neither arguments nor an attempt at them", args)
		}
		// Sound arguments arrive as they are, whatever they hold and however they are wrapped.
		object, _ := json.Marshal(map[string]string{"command": input})
		wrapped, _ := json.Marshal(map[string]string{"__arg1": string(object)})
		for _, form := range []string{string(object) + "\nThought: x", "```json\n" + string(object) + "\n```", string(wrapped)} {
			var got struct{ Command string }
			args, ok := parseInput(form, "command")
			if err := json.Unmarshal(args, &got); !ok || err != nil || utf8.ValidString(input) && got.Command != input {
				t.Errorf("%q gave %q, %v", form, args, err)
			}
		}
	})
}

package langchain

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
)

var (
	// objectStart tells an attempt at JSON, even a bad one, from a shell's { a; b; }.
	objectStart = regexp.MustCompile(`^\{\s*(["'}]|\w+\s*:|$)`)
	// openingFence matches the line that starts a Markdown code block.
	openingFence = regexp.MustCompile("^(`{3,})[\\w+-]*[ \\t]*\\r?\\n")
	// inlineCode matches a Markdown code span that is the whole of a text.
	inlineCode = regexp.MustCompile("^`+(?:json\\b)?([^`]+)`+$")
	// nextTurn matches a line where the model went on with its agent's format.
	nextTurn = regexp.MustCompile(`^\s*(Observation|Thought):`)
	// hereDocument matches the start of a shell's here-document, and its delimiter.
	hereDocument = regexp.MustCompile(`(?:^|[^<])<<-?\s*['"\\]?([A-Za-z_][\w.-]*)`)
)

// parseInput turns what a model wrote into a tool's arguments. That may be a JSON
// object, or the bare value of the argument named shorthand; either may be fenced,
// quoted, wrapped in __arg1 or followed by talk. It reports false for a bare value
// that no argument takes. An object that is beyond repair is returned as it is,
// for the tool to say what is wrong, and never mistaken for a command.
func parseInput(input, shorthand string) (args []byte, ok bool) {
	text := strings.TrimSpace(strings.TrimPrefix(input, "\uFEFF"))
	if !objectStart.MatchString(text) {
		text = unwrap(text)
	}
	if objectStart.MatchString(text) {
		object := leadingObject(text)
		if inner, wrapped := arg1(object); wrapped {
			return parseInput(inner, shorthand)
		}
		return object, true
	}
	if text == "" {
		return []byte("{}"), true
	}
	args, err := json.Marshal(map[string]string{shorthand: text})
	return args, err == nil && shorthand != ""
}

// unwrap takes the fence or the quotes off a text, and the talk after it.
func unwrap(text string) string {
	if m := openingFence.FindStringSubmatch(text); m != nil {
		body := strings.TrimSpace(text[len(m[0]):])
		if objectStart.MatchString(body) {
			return body // it ends by itself, and its strings may hold fences
		}
		return cutAt(body, func(line string) bool { return strings.TrimSpace(line) == m[1] })
	}
	text = cutAt(text, nextTurn.MatchString)
	if m := inlineCode.FindStringSubmatch(text); m != nil {
		return strings.TrimSpace(m[1])
	}
	var quoted string
	if strings.HasPrefix(text, `"`) && json.Unmarshal([]byte(text), &quoted) == nil {
		return strings.TrimSpace(quoted)
	}
	if strings.Count(text, "'") == 2 && text[0] == '\'' && text[len(text)-1] == '\'' {
		return text[1 : len(text)-1]
	}
	return text
}

// cutAt returns text up to the first line that ends it. The lines of a
// here-document are a file's content, and end nothing.
func cutAt(text string, ends func(line string) bool) string {
	var kept strings.Builder
	var delimiter string // of the here-document that is open
	for line := range strings.Lines(text) {
		switch {
		case delimiter != "":
			if strings.TrimSpace(line) == delimiter {
				delimiter = ""
			}
		case ends(line):
			return strings.TrimSpace(kept.String())
		default:
			// With no line to close it, this is a shift, as in 1<<n.
			if m := hereDocument.FindStringSubmatch(line); m != nil && hasLine(text[kept.Len():], m[1]) {
				delimiter = m[1]
			}
		}
		kept.WriteString(line)
	}
	return text
}

func hasLine(text, want string) bool {
	for line := range strings.Lines(text) {
		if strings.TrimSpace(line) == want {
			return true
		}
	}
	return false
}

// leadingObject returns the JSON object that text starts with, or else all of it.
// Line breaks and tabs inside strings, which models forget to escape, are kept.
func leadingObject(text string) []byte {
	var repaired strings.Builder
	var inString, escaped bool
	for _, c := range []byte(text) {
		switch {
		case escaped:
			escaped = false
		case c == '"':
			inString = !inString
		case inString && c == '\\':
			escaped = true
		case inString && c < ' ':
			fmt.Fprintf(&repaired, `\u%04x`, c)
			continue
		}
		repaired.WriteByte(c)
	}

	var object json.RawMessage
	decoder := json.NewDecoder(strings.NewReader(repaired.String()))
	if decoder.Decode(&object) != nil {
		return []byte(text)
	}
	// An unescaped quote can close the object early, and cut a file's content short.
	rest, _, _ := strings.Cut(repaired.String()[decoder.InputOffset():], "\n")
	if strings.Contains(rest, `"`) {
		return []byte(text)
	}
	return object
}

// arg1 returns what is inside the wrapper that the OpenAIFunctions agent advertises.
func arg1(object []byte) (inner string, wrapped bool) {
	var fields map[string]json.RawMessage
	if json.Unmarshal(object, &fields) != nil || len(fields) != 1 || fields["__arg1"] == nil {
		return "", false
	}
	if json.Unmarshal(fields["__arg1"], &inner) != nil {
		inner = string(fields["__arg1"])
	}
	return inner, true
}

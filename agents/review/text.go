package review

// This file makes text from a repository or a model safe to show.

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/tiffin-sandbox/tiffin/agents/review/internal/results"
)

// printable spells out, as Go escapes, whatever could steer a terminal or reorder a
// line. It keeps newlines and tabs.
func printable(s string) string {
	var b strings.Builder
	for i, r := range s {
		_, size := utf8.DecodeRuneInString(s[i:])
		if char := s[i : i+size]; r == '\n' || r == '\t' || unicode.IsGraphic(r) && utf8.ValidString(char) {
			b.WriteString(char)
		} else {
			b.WriteString(strings.Trim(strconv.Quote(char), `"`))
		}
	}
	return ciCommand.ReplaceAllString(b.String(), `$1\x5b`)
}

// ciCommand matches what a CI runner takes for a command, wherever it is in a line.
var ciCommand = regexp.MustCompile(`(##(?:vso|teamcity)?)\[`)

// oneLine is printable for what must stay a short line.
func oneLine(s string) string { return clip(printable(strings.Join(strings.Fields(s), " ")), 500) }

func clip(s string, runes int) string {
	if short := fmt.Sprintf("%.*s", runes, s); len(short) < len(s) {
		return short + "..."
	}
	return s
}

// foreignFrame matches a line of a JavaScript stack trace that is not in the project.
var foreignFrame = regexp.MustCompile(`^\s+at .*(/node_modules/|\bnode:|\(<anonymous>\))`)

// excerpt returns both ends of some output, without its colours or common indentation.
func excerpt(output string) string {
	const head, tail = 8, 16
	var lines []string
	for _, line := range results.Lines(output) {
		if line = strings.TrimRightFunc(line, unicode.IsSpace); line != "" && !foreignFrame.MatchString(line) {
			lines = append(lines, line)
		}
	}
	left := len(lines) - head - tail
	if left > 1 {
		lines = append(lines[:head+1], lines[len(lines)-tail:]...)
	}
	margin := len(output)
	for _, line := range lines {
		margin = min(margin, len(line)-len(strings.TrimLeft(line, " ")))
	}
	for i, line := range lines {
		lines[i] = clip(line[margin:], 300)
	}
	if left > 1 {
		lines[head] = fmt.Sprintf("[%d lines left out]", left)
	}
	return strings.Join(lines, "\n")
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

var (
	backticks = regexp.MustCompile("`+")
	// markup matches what Markdown or GitHub could take for more than text.
	markup = regexp.MustCompile("[\\\\`*_<>\\[\\]|&~#$!@]|://|www\\.")
)

// fence returns a run of backticks that s does not hold.
func fence(s string, least int) string {
	for _, run := range backticks.FindAllString(s, -1) {
		least = max(least, len(run)+1)
	}
	return strings.Repeat("`", least)
}

// fenced returns a Markdown code block.
func fenced(s, language string) string {
	return fence(s, 3) + language + "\n" + strings.TrimSuffix(s, "\n") + "\n" + fence(s, 3) + "\n"
}

// code returns a Markdown code span, in which nothing is a link or a mention.
func code(s string) string {
	s = cmp.Or(oneLine(s), " ") // With nothing between them, the two backticks would open a span.
	if strings.Contains(s, "`") {
		s = " " + s + " "
	}
	return fence(s, 1) + s + fence(s, 1)
}

// escaped returns s as Markdown's plain text, on one line.
func escaped(s string) string {
	return markup.ReplaceAllStringFunc(oneLine(s), func(mark string) string {
		switch mark {
		case "@", "://", "www.": // GitHub finds these whatever their escapes
			return mark[:1] + "&#8203;" + mark[1:]
		}
		return `\` + mark
	})
}

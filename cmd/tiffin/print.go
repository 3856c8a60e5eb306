package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/spf13/cobra"

	"github.com/tiffin-sandbox/tiffin/internal/safetext"
)

// word quotes s if it could otherwise be read as none or several items of a list.
func word(s string) string {
	if s == "" || strings.ContainsAny(s, ` ,"'\`) || safetext.Escape(s) != s {
		return strconv.QuoteToGraphic(s)
	}
	return s
}

// words formats an argument list.
func words(args []string) string {
	quoted := make([]string, len(args))
	for i, arg := range args {
		quoted[i] = word(arg)
	}
	return strings.Join(quoted, " ")
}

func formatLabels(labels map[string]string) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		pairs = append(pairs, word(key)+"="+word(labels[key]))
	}
	return strings.Join(pairs, ",")
}

func formatTime(t time.Time) string { return t.Local().Format(time.RFC3339) }

func formatDeadline(t time.Time) string {
	if t.IsZero() {
		return "never"
	}
	return formatTime(t)
}

// formatSpan rounds a length of time to one unit.
func formatSpan(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d < 100*time.Second:
		return fmt.Sprintf("%.0fs", max(d, 0).Seconds())
	case d < 100*time.Minute:
		return fmt.Sprintf("%.0fm", d.Minutes())
	case d < 2*day:
		return fmt.Sprintf("%.0fh", d.Hours())
	}
	return fmt.Sprintf("%dd", d.Round(day)/day)
}

// printLines writes each line to standard output, made printable.
func (a *app) printLines(lines ...string) error {
	var b bytes.Buffer
	for _, line := range lines {
		b.WriteString(safetext.Escape(line) + "\n")
	}
	_, err := b.WriteTo(a.Stdout)
	return err
}

// printTable writes rows in aligned columns, with every cell made printable.
func (a *app) printTable(rows [][]string) error {
	var aligned strings.Builder
	w := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for _, cell := range row[:len(row)-1] {
			fmt.Fprint(w, safetext.Escape(cell), "\t")
		}
		fmt.Fprintln(w, safetext.Escape(row[len(row)-1]))
	}
	if err := w.Flush(); err != nil {
		return err
	}
	var lines []string
	for line := range strings.Lines(aligned.String()) {
		lines = append(lines, strings.TrimRight(line, " \n"))
	}
	return a.printLines(lines...)
}

// jsonFlag gives cmd the flag --json.
func jsonFlag(cmd *cobra.Command, asJSON *bool) {
	cmd.Flags().BoolVar(asJSON, "json", false, "print JSON")
}

// printJSON writes v as one JSON document.
func (a *app) printJSON(v any) error {
	encoded, err := encodeJSON(v, "")
	if err != nil {
		return err
	}
	_, err = a.Stdout.Write(append(encoded, '\n'))
	return err
}

// encodeJSON returns v as indented JSON, with prefix before each line but the first.
func encodeJSON(v any, prefix string) ([]byte, error) {
	var encoded strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent(prefix, "  ")
	err := encoder.Encode(v)
	return printableJSON(strings.TrimSuffix(encoded.String(), "\n")), err
}

// printableJSON escapes what encoding/json lets through that could steer a
// terminal, such as C1 controls.
func printableJSON(encoded string) []byte {
	var b bytes.Buffer
	for _, r := range encoded {
		if r == '\n' || unicode.IsGraphic(r) {
			b.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	return b.Bytes()
}

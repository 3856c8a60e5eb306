package review

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf16"

	"github.com/tiffin-sandbox/tiffin/core"
)

// A Format is a way to write a [Report].
type Format string

// The formats. Text and Markdown shorten long lists.
const (
	Text     Format = "text"
	Markdown Format = "markdown"
	JSON     Format = "json"
	SARIF    Format = "sarif"
	// RDJSON is the diagnostic format of reviewdog, which posts to many code hosts.
	RDJSON Format = "rdjson"
)

// maxListed is how many items of a list are shown.
const maxListed = 20

// Write writes the report. Nothing in it can steer a terminal, or become a link, a
// mention or markup. An unknown format is of class [core.ErrInvalid].
func (r *Report) Write(w io.Writer, format Format) error {
	var b bytes.Buffer
	var err error
	switch format {
	case Text:
		err = r.writeText(&b)
	case Markdown:
		r.writeMarkdown(&b)
	case JSON:
		err = writeJSON(&b, r)
	case SARIF:
		err = writeJSON(&b, r.sarif())
	case RDJSON:
		err = writeJSON(&b, r.rdjson())
	default:
		err = fmt.Errorf("%w: the format %q is not text, markdown, json, sarif or rdjson", core.ErrInvalid, format)
	}
	if err == nil {
		_, err = b.WriteTo(w)
	}
	return err
}

// writeJSON also escapes the control characters that encoding/json leaves, and a CI
// runner's commands.
func writeJSON(b *bytes.Buffer, v any) error {
	data, err := json.MarshalIndent(v, "", "  ")
	for _, r := range ciCommand.ReplaceAllString(string(data), `$1\u005b`) + "\n" {
		if r == '\n' || unicode.IsGraphic(r) {
			b.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(b, `\u%04x`, unit)
		}
	}
	return err
}

func (r *Report) writeText(b *bytes.Buffer) error {
	if r.Base.Commit != "" {
		fmt.Fprintf(b, "Review of %s against %s: %s changed\n\n",
			oneLine(r.Head.String()), oneLine(r.Base.String()), count(len(r.Files), "file"))
	}
	if len(r.Checks) > 0 {
		table := tabwriter.NewWriter(b, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "CHECK\tCOMMAND\tBASE\tHEAD")
		for _, c := range r.Checks {
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", c.Kind, oneLine(c.title()), cell(c.Base), cell(c.Head))
		}
		if err := table.Flush(); err != nil {
			return err
		}
		b.WriteString("\n")
	}
	for _, s := range r.sections() {
		fmt.Fprintf(b, "%s\n", s.title)
		for _, it := range s.items {
			var parts []string
			for _, part := range []string{it.at.String(), it.name, it.remark} {
				if part != "" {
					parts = append(parts, oneLine(part))
				}
			}
			if len(parts) > 0 {
				fmt.Fprintf(b, "- %s\n", strings.Join(parts, "  "))
			}
			// The bar keeps a line from passing for the report's own, or for a CI runner's command.
			for line := range strings.Lines(printable(it.detail)) {
				fmt.Fprintln(b, strings.TrimRight("  | "+line, " \n"))
			}
		}
		b.WriteString("\n")
	}
	fmt.Fprintf(b, "%s: %s\n", strings.ToUpper(string(r.Verdict)), oneLine(r.Summary()))
	return nil
}

func (r *Report) writeMarkdown(b *bytes.Buffer) {
	fmt.Fprintf(b, "## Review: %s\n\n%s\n\n", escaped(string(r.Verdict)), escaped(r.Summary()))
	if r.Base.Commit != "" {
		fmt.Fprintf(b, "%s against %s: %s changed.\n\n",
			code(r.Head.String()), code(r.Base.String()), count(len(r.Files), "file"))
	}
	if len(r.Checks) > 0 {
		b.WriteString("| Check | Command | Base | Head |\n|---|---|---|---|\n")
		for _, c := range r.Checks {
			// A table's bars count even within a code span.
			fmt.Fprintf(b, "| %s | %s | %s | %s |\n", escaped(c.Kind), escaped(c.title()), cell(c.Base), cell(c.Head))
		}
		b.WriteString("\n")
	}
	for _, s := range r.sections() {
		fmt.Fprintf(b, "### %s\n\n", s.title)
		for _, it := range s.items {
			var parts []string
			for _, part := range []string{it.at.String(), it.name} {
				if part != "" {
					parts = append(parts, code(part))
				}
			}
			if line := strings.TrimSpace(strings.Join(append(parts, escaped(it.remark)), " ")); line != "" {
				fmt.Fprintf(b, "- %s\n", line)
			}
			if it.detail != "" {
				fmt.Fprintf(b, "\n%s\n", fenced(printable(it.detail), it.language))
			}
		}
		if !bytes.HasSuffix(b.Bytes(), []byte("\n\n")) {
			b.WriteString("\n")
		}
	}
}

func (c Check) title() string {
	if c.Dir == "." {
		return clip(c.Command, 60)
	}
	return clip(c.Command, 60) + " (in " + c.Dir + ")"
}

func cell(o *Outcome) string {
	if o == nil {
		return "not run"
	}
	return o.String()
}

// String returns the name and the start of the commit's id.
func (r Revision) String() string {
	if strings.HasPrefix(r.Commit, r.Name) {
		return fmt.Sprintf("%.7s", r.Commit)
	}
	return fmt.Sprintf("%s (%.7s)", r.Name, r.Commit)
}

// String returns FILE:LINE, or as much of that as is known.
func (l Location) String() string {
	if l.Line == 0 {
		return l.File
	}
	return fmt.Sprintf("%s:%d", l.File, l.Line)
}

// String returns FILE:LINE, or FILE:LINE-LINE.
func (s Span) String() string {
	if s.EndLine > s.Line {
		return fmt.Sprintf("%s-%d", s.Location, s.EndLine)
	}
	return s.Location.String()
}

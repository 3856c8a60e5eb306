package tools_test

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/tools"
)

var numberedLine = regexp.MustCompile(`(?m)^\d+\t(.*)$`)

// shownLines returns the lines of a page as a model would copy them.
func shownLines(page string) (lines []string) {
	for _, m := range numberedLine.FindAllStringSubmatch(page, -1) {
		lines = append(lines, m[1])
	}
	return lines
}

func TestReadFile(t *testing.T) {
	t.Parallel()
	b := newBench(t, core.Spec{}, tools.Options{})
	for content, want := range map[string]string{
		"":                  "[the file is empty]",
		"\n":                "1\t",
		"a\n\nb":            "1\ta\n2\t\n3\tb",
		"\uFEFFa\r\nb\r\n":  "1\ta\n2\tb",
		"a\fb\u2028c\nd\n":  "1\ta\fb\u2028c\n2\td",
		"\\x1b[0m \uFFFD\n": "1\t\\x1b[0m \uFFFD",
	} {
		b.write("f", content)
		b.equal(b.ok("read_file", args{"path": "f"}), want)
	}
	b.write("f", "caf\xe9 \x1b[2J\rx\n")
	b.ok("read_file", args{"path": "f"}, "1\tcaf⟦xE9⟧ ⟦x1B⟧[2J⟦x0D⟧x\n", "stands for one byte")
	b.fails("read_file", args{"path": "f", "offset": 2}, "the file has 1 line")
	b.fails("read_file", args{"path": "f", "offset": -2}, "tail")

	b.write("f", "\x7fELF\x00\x01")
	b.fails("read_file", args{"path": "f"}, "binary", "od -c")
	b.write("f", "\xff\xfea\x00")
	b.fails("read_file", args{"path": "f"}, "iconv")
	b.fails("read_file", args{"path": "missing"}, "missing", "list_files")
	b.fails("read_file", args{"path": "."}, "That is a folder")
	b.ok("run_command", args{"command": "mkfifo pipe"})
	b.fails("read_file", args{"path": "pipe"}, "use run_command")
	b.fails("read_file", args{"path": "/dev/zero"})
}

func TestReadFilePages(t *testing.T) {
	t.Parallel()
	b := newBench(t, core.Spec{}, tools.Options{MaxOutput: 4096})
	var want, got []string
	for i := range 1000 {
		want = append(want, fmt.Sprintf("line %d", i+1))
	}
	b.write("f", strings.Join(want, "\n")+"\n")
	b.equal(b.ok("read_file", args{"path": "f", "offset": 5, "limit": 1}), "5\tline 5\n[lines 5-5 of 1000. Go on with offset 6.]")
	for offset := 1; ; {
		page := b.ok("read_file", args{"path": "f", "offset": offset})
		if got = append(got, shownLines(page)...); len(page) > 4096+100 {
			t.Fatalf("a page has %d bytes", len(page))
		}
		if !strings.Contains(page, "Go on") {
			break
		}
		offset, _ = strconv.Atoi(b.find(`offset (\d+)`, page)[0])
	}
	b.equal(strings.Join(got, "\n"), strings.Join(want, "\n"))

	b.write("f", strings.Repeat("0123456789\n", 1<<19))
	b.ok("read_file", args{"path": "f"}, "of at least")

	// The CR and the LF fall in different reads.
	b.write("f", "x"+strings.Repeat("é", 1<<15-1)+"\r\nnext\r\n")
	b.ok("read_file", args{"path": "f"}, "éé[… 63536 bytes more]\n2\tnext\n", "offset 1, limit 1")
	b.ok("read_file", args{"path": "f", "limit": 1}, "éé[… 61440 bytes more]", "sed -n 1p")
}

func TestEditFile(t *testing.T) {
	t.Parallel()
	b := newBench(t, core.Spec{}, tools.Options{})
	edit := func(old, replacement string) args { return args{"path": "f", "old_text": old, "new_text": replacement} }
	b.fails("edit_file", edit("a", "b"), "write_file")

	const content = "\uFEFFone\r\ntwo\r\ncaf\xe9 two\r\n"
	b.write("f", content)
	b.fails("edit_file", edit("", "x"), "old_text is empty")
	b.fails("edit_file", edit("one", "one"), "the same")
	b.fails("edit_file", edit("two", "x"), "unchanged", "replace_all")
	b.fails("edit_file", edit("three", "x"), "unchanged", "Spaces and tabs")
	b.fails("edit_file", edit("1\tone", "x"), "line numbers")
	b.fails("edit_file", args{"path": "f", "old_text": "one"}, `"new_text" is missing`)
	b.fails("write_file", args{"path": "f"}, `"content" is missing`)
	b.equal(b.read("f"), content)

	b.ok("edit_file", edit("one\ntwo", "1\ntwo"), "Replaced 1 occurrence in f")
	b.ok("edit_file", edit("1", "0\n1"))
	b.ok("edit_file", edit("caf⟦xE9⟧", "th⟦xE9⟧"))
	b.ok("edit_file", args{"path": "f", "old_text": "two", "new_text": "", "replace_all": true}, "2 occurrences")
	b.equal(b.read("f"), "\uFEFF0\r\n1\r\n\r\nth\xe9 \r\n")
}

func TestWhateverReadShowsEditMatches(t *testing.T) {
	t.Parallel()
	b := newBench(t, core.Spec{}, tools.Options{})
	pieces := []string{"a", " ", "\t", "\f", "é", "\xe9", "\x1b", "\r", "\u202e", "\u0085", "\uFEFF", "⟦x41⟧", "⟦", `\n`, "$1"}
	rng := rand.New(rand.NewPCG(1, 2))
	for range 150 {
		var lines, endings []string
		for i := range 5 {
			line := fmt.Sprintf("<%d>", i)
			for range rng.IntN(4) {
				line += pieces[rng.IntN(len(pieces))]
			}
			ending := []string{"\n", "\r\n"}[rng.IntN(2)]
			if strings.HasSuffix(line, "\r") {
				ending = "\r\n"
			}
			lines, endings = append(lines, line+ending), append(endings, ending)
		}
		bom := []string{"", "\uFEFF"}[rng.IntN(2)]
		content := bom + strings.Join(lines, "")
		b.write("f", content)

		from := rng.IntN(5)
		to := from + rng.IntN(5-from)
		shown := shownLines(b.ok("read_file", args{"path": "f", "offset": from + 1, "limit": to - from + 1}))
		b.ok("edit_file", args{"path": "f", "old_text": strings.Join(shown, "\n"), "new_text": "NEW"})
		want := bom + strings.Join(lines[:from], "") + "NEW" + endings[to] + strings.Join(lines[to+1:], "")
		if got := b.read("f"); got != want {
			t.Fatalf("replacing %q in %q gave %q, want %q", shown, content, got, want)
		}
	}
}

func TestWriteFile(t *testing.T) {
	t.Parallel()
	b := newBench(t, core.Spec{Mounts: []core.Mount{{Source: t.TempDir(), Target: "/mnt/ro"}}}, tools.Options{})
	const content = " \r\n```\n⟦x41⟧ $(id) \x00\n\n"
	b.ok("write_file", args{"path": "new/it's here", "content": content}, fmt.Sprintf("Wrote %d bytes", len(content)))
	b.equal(b.read("new/it's here"), content)
	b.ok("write_file", args{"path": "new/it's here", "content": ""})
	b.equal(b.read("new/it's here"), "")
	b.fails("write_file", args{"path": "new", "content": "x"}, "That is a folder")
	b.fails("write_file", args{"path": "/mnt/ro/f", "content": "x"}, "work on a copy")
}

func TestListFiles(t *testing.T) {
	t.Parallel()
	b := newBench(t, core.Spec{}, tools.Options{MaxOutput: 1024})
	b.ok("list_files", nil, "the folder is empty")
	for _, name := range []string{".git/hook.py", "src/a.py", "two\nlines\xff"} {
		b.write(name, "x")
	}
	b.ok("run_command", args{"command": "ln -s nowhere link"})
	b.equal(b.ok("list_files", nil), ".git/\nlink -> nowhere\nsrc/\ntwo⟦x0A⟧lines⟦xFF⟧ (1 byte)")
	b.ok("read_file", args{"path": "two⟦x0A⟧lines⟦xFF⟧"}, "1\tx")
	b.equal(b.ok("list_files", args{"pattern": "**/*.py"}), "src/a.py (1 byte)")
	b.equal(b.ok("list_files", args{"path": ".git", "pattern": "*.py"}), ".git/hook.py (1 byte)")
	b.ok("list_files", args{"pattern": "*.py"}, "no file matches", "**/")
	b.fails("list_files", args{"path": "*.py"}, "A glob goes in pattern")
	b.fails("list_files", args{"path": "src/a.py"}, "read_file")
	b.fails("list_files", args{"pattern": "[a"})

	b.ok("run_command", args{"command": "mkdir /tmp/many && cd /tmp/many && touch $(seq 300)"})
	if text := b.ok("list_files", args{"path": "/tmp/many"}, "/tmp/many/1 ", "of 300. Narrow"); len(text) > 1024+100 {
		t.Errorf("the listing has %d bytes", len(text))
	}
}

func TestSearchFiles(t *testing.T) {
	t.Parallel()
	b := newBench(t, core.Spec{}, tools.Options{})
	b.write("src/a.txt", "\uFEFFneedle\r\nhay\fhay\r\n\x1bNeedle\r\n")
	b.equal(b.ok("search_files", args{"pattern": "(?i)needle"}), "src/a.txt:1:needle\nsrc/a.txt:3:⟦x1B⟧Needle")
	b.equal(b.ok("search_files", args{"pattern": "^needle$", "path": "src/a.txt"}), "src/a.txt:1:needle")
	b.ok("search_files", args{"pattern": "pin"}, "no line matches")
	b.fails("search_files", args{"pattern": "f(x"}, "missing closing )", "literally")
	b.fails("search_files", args{"pattern": ""}, "pattern is empty")
	b.fails("search_files", args{"pattern": "a", "path": "missing"}, "list_files")

	b.write("long", strings.Repeat("é", 5000)+"pin"+strings.Repeat("é", 5000))
	if text := b.ok("search_files", args{"pattern": "pin"}, "long:1:[…]é", "épiné", "é[…]"); len(text) > 500 {
		t.Errorf("one match takes %d bytes", len(text))
	}
	b.write("many", strings.Repeat("pin\n", 600))
	b.ok("search_files", args{"pattern": "pin", "path": "many"}, "the first 500 of over 500")
}

package results

import (
	"bytes"
	"cmp"
	"encoding/json"
	"encoding/xml"
	"errors"
	"io"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
)

// parseJUnit reads JUnit XML, as pytest, mocha and many others write it.
func parseJUnit(report []byte) []Test {
	type problem struct {
		Message string `xml:"message,attr"`
		Text    string `xml:",chardata"`
	}
	report, _ = unicode.UTF8BOM.NewDecoder().Bytes(report) // It replaces bad bytes, and returns no error.
	if !bytes.HasPrefix(bytes.TrimSpace(report), []byte("<")) {
		return nil
	}
	var tests []Test
	cutShort := func(err error) []Test { // which must not pass for a report with fewer tests
		return append(tests, Test{Name: "the JUnit report", Status: Failed, Output: err.Error(), Aborts: true})
	}
	// XML cannot hold the character that starts a colour, so each runner spells it its own way.
	escapes := strings.NewReplacer("&amp#27;", "\x1b", "&#x1B;", "\x1b", "&#27;", "\x1b", "#x1B", "\x1b")
	text := escapes.Replace(string(report))
	decoder := xml.NewDecoder(strings.NewReader(strings.ReplaceAll(colour.ReplaceAllString(text, ""), "\x1b", "")))
	decoder.Strict = false
	for {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) || err != nil && len(tests) == 0 {
			return tests
		} else if err != nil {
			return cutShort(err)
		}
		start, ok := token.(xml.StartElement)
		if !ok || start.Name.Local != "testcase" {
			continue
		}
		var c struct {
			Class    string    `xml:"classname,attr"`
			Name     string    `xml:"name,attr"`
			File     string    `xml:"file,attr"`
			Failures []problem `xml:"failure"`
			Errors   []problem `xml:"error"`
			Skipped  *problem  `xml:"skipped"`
		}
		if err := decoder.DecodeElement(&c, &start); err != nil {
			return cutShort(err)
		}
		t := Test{Suite: c.Class, Name: c.Name, File: c.File}
		if c.Class == c.Name { // CTest has no classes.
			t.Suite = ""
		}
		t.Func, _, _ = strings.Cut(c.Name, "[") // pytest's parameters
		if problems := slices.Concat(c.Failures, c.Errors); len(problems) > 0 {
			t.Status, t.Output = Failed, cmp.Or(problems[0].Text, problems[0].Message)
			if problems[0].Message == "collection failure" { // pytest could not load a file
				t.Func, t.Aborts = "", true
			}
			if strings.HasPrefix(problems[0].Message, "failed on setup with ") { // pytest never ran the test itself
				t.Aborts = true
			}
		} else if c.Skipped != nil {
			t.Status = Skipped
		}
		if c.Name != "" || t.Status == Failed {
			tests = append(tests, t)
		}
	}
}

// parseJest reads the JSON of Jest and Vitest.
func parseJest(report []byte) []Test {
	var run struct {
		TestResults []struct {
			Name, Status, Message string
			AssertionResults      []struct {
				Title, Status                   string
				AncestorTitles, FailureMessages []string
			}
		}
	}
	if json.Unmarshal(report, &run) != nil {
		return nil
	}
	var tests []Test
	for _, file := range run.TestResults {
		explained := false
		for _, a := range file.AssertionResults {
			name := strings.Join(append(a.AncestorTitles, a.Title), " > ")
			t := Test{Suite: file.Name, File: file.Name, Name: name, Func: a.Title}
			switch a.Status {
			case "passed":
			case "failed":
				t.Status, t.Output, explained = Failed, strings.Join(a.FailureMessages, "\n"), true
			default:
				t.Status = Skipped
			}
			tests = append(tests, t)
		}
		if file.Status == "failed" && !explained {
			tests = append(tests, Test{Suite: file.Name, File: file.Name, Status: Failed, Output: file.Message})
		}
	}
	return tests
}

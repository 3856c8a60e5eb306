package coverage

import (
	"context"
	"testing"
)

// istanbulData says that the first line of /w/a did not run.
const istanbulData = `{"/w/a": {"statementMap": {"0": {"start": {"line": 1}, "end": {"line": 1}}}, "s": {"0": 0}}}`

func TestAddStopsWithItsContext(t *testing.T) {
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for _, data := range []string{
		"mode: set\nm/a:1.1,1.2 1 1\n",
		`{"result": [{"url": "file:///w/a", "functions": [{"ranges": [{"endOffset": 2, "count": 1}]}]}]}`,
		istanbulData,
	} {
		for ctx, wantRead := range map[context.Context]bool{t.Context(): true, ended: false} {
			p := Profile{Root: "/w", Sources: map[string]string{"a": "a\n"}, GoFiles: map[string]string{"m/a": "a"}}
			p.Add(ctx, ".", []byte(data))
			if _, read := p.Line("a", 1); read != wantRead {
				t.Errorf("%s: read is %t when the context's error is %v", data, read, ctx.Err())
			}
		}
	}
}

// Under nyc, Node's own data is on the instrumented script, and must not void that of nyc.
func TestAnInstrumentedScriptIsMeasured(t *testing.T) {
	const rewritten = `{"result": [{"url": "file:///w/a", "functions": [{"ranges": [{"endOffset": 80}]}]}]}`
	p := Profile{Root: "/w", Sources: map[string]string{"a": "a\n"}}
	p.Add(t.Context(), ".", []byte(rewritten))
	p.Add(t.Context(), ".", []byte(istanbulData))
	if ran, known := p.Line("a", 1); ran || !known {
		t.Errorf("ran is %t and known is %t, want a line that is known not to have run", ran, known)
	}
}

func TestAdd(t *testing.T) {
	const statements = `"statementMap": {"0": {"start": {"line": 1}, "end": {"line": 3}}, "1": {"start": {"line": 2}, "end": {"line": 2}}}, "s": {"0": 1, "1": 0}`
	// Each result has a letter a line: Ran, Not run, or unknown.
	for data, want := range map[string]string{
		"mode: set\nm/a:1.1,2.1 1 1\nm/a:2.1,3.1 1 0\nm/other:4.1,4.2 1 1\n": "RRN?",
		"mode: set\nm/a:3.1,99999999999.1 1 0\n":                             "??NN",
		"SF:/w/a\nDA:1,0\nDA:2,0\nSF:a\nDA:2,5\n":                            "NR??",
		"SF:/w/build/../a\r\nDA:1,0\r\nDA:2,1\r\n":                           "NR??",
		"SF:/w/a\nDA:1,0\nDA:2,1\nDA:0,0\n":                                  "?R??",
		`{"/w/a": {` + statements + `}}`:                                     "RNR?",
		`{"/w/a": {` + statements + `, "inputSourceMap": {}}}`:               "????",
		`{"result": [{"url": "file:///w/a", "functions": [{"ranges": [{"endOffset": 8, "count": 1}, {"startOffset": 2, "endOffset": 4}]}]}]}`: "RNR?",
		`{"result": [{"url": "file:///w/a", "functions": [{"ranges": [{"endOffset": 80, "count": 1}]}]}]}`:                                    "????",
		"{nonsense": "????",
	} {
		p := Profile{Root: "/w", Sources: map[string]string{"a": "a\nb\nc\n}\n"}, GoFiles: map[string]string{"m/a": "a"}}
		p.Add(t.Context(), ".", []byte(data))
		var got string
		for line := 1; line <= 4; line++ {
			ran, known := p.Line("a", line)
			got += map[[2]bool]string{{true, true}: "R", {false, true}: "N", {false, false}: "?"}[[2]bool{ran, known}]
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", data, got, want)
		}
	}
}

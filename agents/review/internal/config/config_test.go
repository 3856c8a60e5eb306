package config

import (
	"slices"
	"strings"
	"testing"
)

func TestParse(t *testing.T) {
	config, err := Parse("test = ['a', 'b']\nlint = []\nbuild = 'c'\nblock = []")
	c := config.Commands
	if err != nil || c.Setup != nil || c.Lint == nil || config.Block == nil || !slices.Equal(append(c.Test, c.Build...), []string{"a", "b", "c"}) {
		t.Errorf("got %+v, %v", config, err)
	}
	for text, want := range map[string]string{
		"version = 2\nnew = 1":      "needs a later",
		"\ntest = go test":          "line 2",
		"test = [1]":                "give a command in quotes",
		"allow = ['*']":             "there is no setting allow",
		"block = ['tests']":         `block has "tests": use test,`,
		"ignore = ['a[']":           "is not a pattern",
		"[[dismiss]]\nreason = 'x'": "a path or a title",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestPaths(t *testing.T) {
	config, err := Parse("ignore = ['./docs/', '**/*.pb.go']\n[[dismiss]]\npath = 'old'\ntitle = 'SQL'\nreason = 'known'")
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]bool{"docs/a/b.py": true, "a/b.pb.go": true, "b.pb.go": true, "docs.py": false, "a/docs/b": false} {
		if config.Ignores(name) != want {
			t.Errorf("Ignores(%q) is not %t", name, want)
		}
	}
	if config.Dismisses("old/db.go", "An sql injection") != "known" || config.Dismisses("old/db.go", "A leak")+config.Dismisses("db.go", "SQL") != "" {
		t.Error("a dismissal must match by both its path and its title")
	}
}

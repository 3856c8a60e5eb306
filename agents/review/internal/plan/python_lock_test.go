package plan

import "testing"

// preCommitOnly is a repository whose only file is its pre-commit configuration.
type preCommitOnly string

func (preCommitOnly) Names() []string        { return []string{".pre-commit-config.yaml"} }
func (c preCommitOnly) Has(name string) bool { return name == c.Names()[0] }

func (c preCommitOnly) Read(name string) string {
	if !c.Has(name) {
		return ""
	}
	return string(c)
}

func TestPreCommitPin(t *testing.T) {
	const repo = "- repo: https://github.com/astral-sh/ruff-pre-commit\n"
	for _, c := range []struct{ config, want string }{
		{repo + "  rev: v0.5.1", "0.5.1"},
		{repo + "  # rev: v0.1.0\n  rev: v0.5.1\n", "0.5.1"},
		{repo + "  # rev: v0.1.0\n  rev: main\n", ""},
		{"# " + repo + "#   rev: v0.1.0\n" + repo + "  rev: v0.5.1\n", "0.5.1"},
	} {
		p := project{files: preCommitOnly(c.config), Project: Project{Dir: "."}}
		if got := preCommitPin(p, "ruff"); got != c.want {
			t.Errorf("%q pins %q, want %q", c.config, got, c.want)
		}
	}
}

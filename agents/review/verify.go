package review

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"strings"

	"github.com/tiffin-sandbox/tiffin/agents/review/internal/plan"
	"github.com/tiffin-sandbox/tiffin/core"
)

// admit turns a claim into a finding that is yet to be verified. Its error is for the model.
func (r *reviewer) admit(c claim) (Finding, error) {
	f := Finding{
		Title: strings.TrimSpace(c.Title), Explanation: strings.TrimSpace(c.Explanation),
		Location:   Location{r.head.resolve(".", c.File), c.Line},
		Reproducer: Reproducer{Command: strings.TrimSpace(c.Command)},
	}
	if c.TestFile != "" {
		f.Reproducer.File, f.Reproducer.Content = strings.TrimPrefix(path.Clean(c.TestFile), workdir+"/"), c.TestContent
	}
	lines, test := strings.Count(r.head.tree.Read(f.File), "\n")+1, f.Reproducer.File
	switch {
	case f.Title == "" || f.Reproducer.Command == "":
		return f, errors.New("the title or the command is empty")
	case f.File == "":
		return f, fmt.Errorf("the repository has no file %q: for one that the change deletes, name a file that needs it", c.File)
	case f.Line < 1 || f.Line > lines:
		return f, fmt.Errorf("%s has no line %d", f.File, f.Line)
	case test == "" && c.TestContent != "":
		return f, errors.New("test_content needs a test_file")
	case test != "" && !fs.ValidPath(test):
		return f, errors.New("test_file must be in the repository")
	case r.head.tree.Has(test) || r.base.tree.Has(test):
		return f, errors.New("test_file would replace a file of the repository: choose a new name")
	}
	return f, nil
}

// reproduce runs a reproducer in a fresh fork of a side.
func (r *reviewer) reproduce(ctx context.Context, s *side, f *Finding) (run *run, err error) {
	r.progress("%s: reproducing %.80s", s.name, f.Title)
	// The project that holds the fault lends its variables.
	var project plan.Project
	for p := range s.env {
		if plan.Within(p.Dir, f.File) && (len(p.Dir) > len(project.Dir) || p.Dir == project.Dir && p.Language == "python") {
			project = p
		}
	}
	err = inFork(ctx, s, func(fork *core.Sandbox) error {
		if file := f.Reproducer.File; file != "" {
			if err := fork.Files.Write(ctx, file, []byte(f.Reproducer.Content)); err != nil {
				return err
			}
		}
		run, err = r.run(ctx, fork, plan.Step{Dir: ".", Script: f.Reproducer.Command, Title: "the reproducer"}, s.env[project])
		return err
	})
	return run, err
}

// verify decides whether a finding is confirmed. newName is as in a [claim].
func (r *reviewer) verify(ctx context.Context, f *Finding, newName string) error {
	head, err := r.reproduce(ctx, r.head, f)
	if err != nil {
		return err
	}
	if f.Head = &head.Outcome; !head.failed() {
		f.Reason = "the reproducer passes on the head"
		return nil
	}
	base, err := r.reproduce(ctx, r.base, f)
	if err != nil {
		return err
	}
	f.Base = &base.Outcome

	reason := "the reproducer fails on the head and passes on the base"
	if base.failed() {
		lacks, err := r.baseLacks(ctx, f, newName, base, head)
		if err != nil || lacks == "" {
			f.Reason = "the reproducer fails on the base too"
			return err
		}
		reason = "the reproducer fails on the head, and needs " + lacks + ", which the base lacks"
	}
	again, err := r.reproduce(ctx, r.head, f)
	if err != nil {
		return err
	}
	if f.Confirmed, f.Reason = again.failed(), reason; !f.Confirmed {
		f.Reason = "the reproducer fails on the head only sometimes"
	}
	return nil
}

// baseLacks returns the new file or name for want of which a reproducer fails on the
// base, or "". The model's word is not enough: the base must really lack it, and
// must say so where the head does not.
func (r *reviewer) baseLacks(ctx context.Context, f *Finding, newName string, base, head *run) (string, error) {
	deltas, err := r.base.tree.Deltas(ctx, r.head.tree)
	if err != nil || head.ExitCode == 126 || head.ExitCode == 127 || head.TimedOut || base.TimedOut {
		return "", err
	}
	onHead := make(map[string]bool)
	for line := range strings.Lines(numbers.ReplaceAllString(head.output, "")) {
		onHead[line] = true
	}
	missed := func(name string) bool {
		for line := range strings.Lines(base.output) {
			if !onHead[numbers.ReplaceAllString(line, "")] && hasWord(line, name) {
				return true
			}
		}
		return false
	}

	for _, d := range deltas {
		if d.New != f.File {
			continue
		}
		if hasWord(r.head.tree.Read(d.New), newName) && !hasWord(r.base.tree.Read(d.Old), newName) && missed(newName) {
			return newName, nil
		}
		// An import names the file, or a folder that is as new.
		for name := d.New; d.Old == "" && name != "." && !r.base.holds(name); name = path.Dir(name) {
			if missed(strings.TrimSuffix(path.Base(name), path.Ext(name))) {
				return d.New, nil
			}
		}
	}
	return "", nil
}

// holds reports whether the side has a file or a folder.
func (s *side) holds(name string) bool {
	for _, file := range s.tree.Names() {
		if plan.Within(name, file) {
			return true
		}
	}
	return false
}

func hasWord(text, word string) bool {
	return word != "" && regexp.MustCompile(`(^|\W)`+regexp.QuoteMeta(strings.ToValidUTF8(word, ""))+`($|\W)`).MatchString(text)
}

// evidence returns the explanation, the reproducer and what that printed.
func (f Finding) evidence() string {
	parts := []string{f.Explanation}
	if f.Reproducer.File != "" {
		parts = append(parts, "$ cat "+f.Reproducer.File, strings.TrimRight(f.Reproducer.Content, "\n"))
	}
	parts = append(parts, "$ "+f.Reproducer.Command)
	if f.Head != nil {
		parts = append(parts, f.Head.Output)
	}
	return strings.TrimSpace(strings.Join(parts, "\n"))
}

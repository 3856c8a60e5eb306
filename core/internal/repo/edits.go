package repo

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/tiffin-sandbox/tiffin/core/internal/state"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/gitignore"
)

// A Change is a path in the copy that may differ from the checkout.
type Change struct {
	// Name is from the top of the copy, and empty for the top itself.
	Name    string
	Mode    fs.FileMode
	Deleted bool
	// Skipped says that the caller does not want to hear of it.
	Skipped bool
}

// A Copy is a checkout in a sandbox.
type Copy struct {
	state.Repo
	// Pristine is the layer that holds it as it was made.
	Pristine io.ReaderAt
	// Applied, if not nil, is the layer that Repo.Applied names.
	Applied io.ReaderAt
	// Changes has a list for each layer above Pristine, and last the sandbox's own.
	Changes [][]Change
	// Read returns what a changed file holds, or where a link leads.
	Read func(Change) ([]byte, error)
}

// A storedFile is a version of a file in a layer. The zero value is one that does not exist.
type storedFile struct {
	mode    string
	content *io.SectionReader
}

func (f storedFile) read() (control.FileVersion, error) {
	if f.mode == "" {
		return control.FileVersion{}, nil
	}
	if f.content.Size() > control.MaxRead {
		return control.FileVersion{Mode: f.mode}, fault.Limit.Errorf("a file is over %d MiB", control.MaxRead>>20)
	}
	data, err := io.ReadAll(io.NewSectionReader(f.content, 0, f.content.Size()))
	return control.FileVersion{Mode: f.mode, Data: data}, err
}

// A comparison sets a copy against its baseline, which is the pristine files and over
// them the applied ones.
type comparison struct {
	Copy
	pristine, applied map[string]storedFile
	// current holds the files and links that may differ from the pristine ones.
	current map[string]Change
}

// VisitEdits calls visit with each file that differs from the baseline, by name.
func (c Copy) VisitEdits(opts control.EditOptions, visit func(control.Edit) error) error {
	p, err := c.compare()
	if err != nil {
		return err
	}
	rules, err := p.ignores()
	if err != nil {
		return err
	}
	names := p.candidates()
	if opts.DeletionsFirst {
		deleted := slices.DeleteFunc(slices.Clone(names), p.exists)
		others := slices.DeleteFunc(names, func(name string) bool { return !p.exists(name) })
		names = slices.Concat(deleted, others)
	}
	for _, name := range names {
		isNew := p.baseline(name).mode == ""
		switch {
		case p.current[name].Skipped, !isSelected(opts.Paths, name), isNew && !p.exists(name):
			continue
		case isNew && (isGitsOwn(name) || rules.Ignores(path.Join(c.Prefix, name))):
			if opts.OnIgnored != nil {
				opts.OnIgnored(name)
			}
			continue
		}
		edit, err := p.edit(name)
		if err == nil && (edit.TooLarge || !isSame(edit.Before, edit.After)) {
			err = visit(edit)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// isSelected reports whether a name is one of some paths or beneath one. No paths are all.
func isSelected(paths []string, name string) bool {
	return len(paths) == 0 || slices.ContainsFunc(paths, func(selected string) bool {
		return selected == "." || strings.HasPrefix(name+"/", selected+"/")
	})
}

func isSame(a, b control.FileVersion) bool { return a.Mode == b.Mode && bytes.Equal(a.Data, b.Data) }

func (c Copy) compare() (p *comparison, err error) {
	p = &comparison{Copy: c, current: make(map[string]Change)}
	if p.pristine, err = indexPristine(c.Pristine, c.Dir); err != nil {
		return nil, fmt.Errorf("read the checkout's pristine copy: %w", err)
	}
	if p.applied, err = indexApplied(c.Applied); err != nil {
		return nil, fmt.Errorf("read the files that were applied: %w", err)
	}
	for _, changes := range c.Changes {
		p.collect(changes)
	}
	return p, nil
}

// collect turns changes to files and folders into changes to files alone.
func (p *comparison) collect(changes []Change) {
	emptied := make(map[string]bool) // what is no longer a folder, if it ever was
	for _, c := range changes {
		if !c.Skipped && (c.Deleted || !c.Mode.IsDir()) {
			emptied[path.Clean(c.Name)] = true
		}
	}
	for _, name := range slices.AppendSeq(slices.Collect(maps.Keys(p.pristine)), maps.Keys(p.current)) {
		for dir := name; dir != "."; {
			dir = path.Dir(dir)
			if emptied[dir] {
				p.current[name] = Change{Name: name, Deleted: true}
			}
		}
	}
	for _, c := range changes {
		c.Deleted = c.Deleted || modeOf(c.Mode) == ""
		if !isInGitDir(c.Name) {
			p.current[c.Name] = c
		}
	}
}

// candidates returns the sorted names of the files that may differ from the baseline.
func (p *comparison) candidates() []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(p.current)), maps.Keys(p.applied))
	slices.Sort(names)
	return slices.Compact(names)
}

func (p *comparison) baseline(name string) storedFile {
	if file, ok := p.applied[name]; ok {
		return file
	}
	return p.pristine[name]
}

// exists reports whether the copy now has a file.
func (p *comparison) exists(name string) bool {
	if change, changed := p.current[name]; changed {
		return !change.Deleted
	}
	return p.pristine[name].mode != ""
}

// edit returns a file as it was and as it is.
func (p *comparison) edit(name string) (edit control.Edit, err error) {
	edit.Name = name
	edit.Before, err = p.baseline(name).read()
	switch change, changed := p.current[name]; {
	case err != nil:
	case !changed:
		edit.After, err = p.pristine[name].read()
	case !change.Deleted:
		edit.After.Mode = modeOf(change.Mode)
		edit.After.Data, err = p.Read(change)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist): // The file has gone since it was listed.
		edit.After, err = control.FileVersion{}, nil
	case errors.Is(err, fault.Limit):
		edit.TooLarge, err = true, nil
	}
	return edit, err
}

// venvMarker is the file at the top of each of Python's virtual environments. Before
// Python 3.13, those come with no .gitignore.
const venvMarker = "pyvenv.cfg"

// ignores returns the rules of the checkout, with the ignore files as they are now.
func (p *comparison) ignores() (gitignore.Rules, error) {
	rules := make(gitignore.Rules)
	for dir, text := range p.Ignores {
		rules.Add(dir, text)
	}
	names := slices.AppendSeq(slices.Collect(maps.Keys(p.pristine)), maps.Keys(p.current))
	names = slices.DeleteFunc(names, func(name string) bool {
		return path.Base(name) != gitignore.FileName && path.Base(name) != venvMarker || !p.exists(name)
	})
	// From the top down, so as not to fetch those in ignored folders.
	slices.SortFunc(names, func(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) })
	for _, name := range slices.Compact(names) {
		dir := path.Dir(path.Join(p.Prefix, name))
		if dir != "." && (rules.Ignores(dir) || rules.Excludes(dir, true)) {
			continue
		}
		if path.Base(name) == venvMarker {
			rules.Add(dir, p.venvRules(name))
			continue
		}
		edit, err := p.edit(name)
		if err != nil {
			return nil, err
		}
		if edit.After.Mode != modeLink && len(edit.After.Data) <= gitignore.MaxFileSize {
			rules.Add(dir, string(edit.After.Data))
		}
	}
	return rules, nil
}

// venvRules returns the rules that leave out a virtual environment, if its marker is new.
// Its folder may be one of the project's own, so they name only what Python makes there.
func (p *comparison) venvRules(marker string) string {
	if p.baseline(marker).mode != "" {
		return ""
	}
	return "/" + venvMarker + "\n/bin/\n/include/\n/lib/\n/lib64\n/share/\n/etc/\n"
}

// isInGitDir reports whether a path from the top of a copy is in its own .git.
func isInGitDir(name string) bool { return strings.HasPrefix(name+"/", ".git/") }

// isGitsOwn reports whether a path has a part that some file system takes for
// ".git". Git refuses a whole patch that names one.
func isGitsOwn(name string) bool {
	for part := range strings.FieldsFuncSeq(strings.ToLower(name), func(r rune) bool { return r == '/' || r == '\\' }) {
		part, _, _ = strings.Cut(part, ":")
		part = strings.Map(dropInvisible, strings.TrimRight(part, ". "))
		if part == ".git" || part == "git~1" {
			return true
		}
	}
	return false
}

// dropInvisible drops the characters that HFS+ ignores in a name.
func dropInvisible(r rune) rune {
	if unicode.Is(unicode.Cf, r) {
		return -1
	}
	return r
}

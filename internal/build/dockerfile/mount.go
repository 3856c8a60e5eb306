package dockerfile

import (
	"archive/tar"
	"cmp"
	"context"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/build/steps"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// A sandbox cannot mount anything while it runs. So what RUN --mount asks for is an ordinary
// folder or file, which is there only during the command. A cache thus starts empty, as
// BuildKit allows it to.

// A mount is what a command sees at a path. Its exported fields are in the cache's key.
type mount struct {
	Target string
	// Owner and Mode are those of an empty folder.
	Owner, Mode string
	// Key describes the files of a bind.
	Key string

	isBind       bool
	from, source string
	files        *source
}

func parseMount(text string) (*mount, error) {
	options := make(map[string]string)
	for option := range strings.SplitSeq(text, ",") {
		name, value, _ := strings.Cut(option, "=")
		options[strings.ToLower(name)] = value
	}
	m := &mount{
		Target: cmp.Or(options["target"], options["dst"], options["destination"]),
		Owner:  cmp.Or(options["uid"], "0") + ":" + cmp.Or(options["gid"], "0"),
		Mode:   cmp.Or(options["mode"], "755"),
		from:   options["from"],
		source: cmp.Or(options["source"], options["src"], "."),
	}
	switch kind := cmp.Or(options["type"], "bind"); kind {
	case "bind":
		m.isBind = true
	case "cache":
		m.isBind = m.from != ""
	case "tmpfs":
		m.Mode = "1777"
	default:
		return nil, fault.Unsupported.Errorf("Tiffin supports bind, cache and tmpfs mounts, and not %.40q", kind)
	}
	if m.Target == "" {
		return nil, fault.Invalid.Errorf("a mount has no target")
	}
	return m, nil
}

// mountsOf returns the mounts of a RUN, outermost first.
func (s *scope) mountsOf(ctx context.Context, i *instruction) ([]*mount, error) {
	texts, err := s.expandAll(i.flags["mount"])
	if err != nil {
		return nil, err
	}
	var mounts []*mount
	for _, text := range texts {
		m, err := parseMount(text)
		if err != nil {
			return nil, err
		}
		if m.Target = path.Clean(s.state.Abs(m.Target)); m.Target == "/" {
			return nil, fault.Invalid.Errorf("a mount cannot cover the root")
		}
		if m.isBind {
			if m.files, err = s.findSource(ctx, m.from, []string{m.source}); err != nil {
				return nil, err
			}
			m.Key = m.files.key
		}
		mounts = append(mounts, m)
	}
	slices.SortStableFunc(mounts, func(a, b *mount) int { return cmp.Compare(a.Target, b.Target) })
	return mounts, nil
}

// withMounts calls run while the mounts are there, and then puts back what they hid.
func withMounts(ctx context.Context, sb *core.Sandbox, mounts []*mount, run func() error) error {
	if len(mounts) == 0 {
		return run()
	}
	m := mounts[0]
	made, err := steps.MissingDirs(ctx, sb, m.Target)
	if err != nil {
		return err
	}
	aside := path.Join(path.Dir(m.Target), ".tiffin-beneath-"+path.Base(m.Target))
	if len(made) == 0 {
		if err := sb.Files.Move(ctx, m.Target, aside); err != nil {
			return err
		}
	}
	if err := m.fill(ctx, sb); err != nil {
		return err
	}
	if err := withMounts(ctx, sb, mounts[1:], run); err != nil {
		return err
	}

	if err := sb.Files.RemoveAll(ctx, m.Target); err != nil {
		return err
	}
	if len(made) == 0 {
		return sb.Files.Move(ctx, aside, m.Target)
	}
	for _, dir := range slices.Backward(made) {
		_ = sb.Files.Remove(ctx, dir) // It stays if the command has put something in it.
	}
	return nil
}

func (m *mount) fill(ctx context.Context, sb *core.Sandbox) error {
	if m.isBind {
		return m.files.use(ctx, func(trees []steps.Tree) error {
			return steps.Copy{Trees: trees, Dest: m.Target}.To(ctx, sb)
		})
	}
	folder := func(visit steps.Visit) error {
		return visit(&tar.Header{Typeflag: tar.TypeDir, Name: path.Base(m.Target), ModTime: time.Now()}, nil)
	}
	parent := strings.TrimSuffix(path.Dir(m.Target), "/") + "/"
	return steps.Copy{Trees: []steps.Tree{{Walk: folder}}, Dest: parent, Owner: m.Owner, Mode: m.Mode}.To(ctx, sb)
}

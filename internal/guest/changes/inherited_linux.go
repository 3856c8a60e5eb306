package changes

import (
	"slices"
	"strings"
)

// scanWithInherited returns a scan of the writable folder laid over the inherited layers.
// That is how the folder would look if the sandbox had made all those changes itself.
func (s *scanner) scanWithInherited() (*node, error) {
	own, err := s.scan()
	if err != nil {
		return nil, err
	}
	t := s.tracker
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.inherited == nil {
		inherited, err := s.scanInherited()
		if err != nil {
			return nil, err
		}
		t.inherited = inherited
	}
	return layOver(own, t.inherited), nil
}

func (s *scanner) scanInherited() (*node, error) {
	s.inLayer = true
	root := s.tracker.root.Overlays[""]
	merged := new(node)
	for _, layer := range slices.Backward(root.Lower[:root.Inherited]) {
		dir, err := openDir(layer, ".")
		if err != nil {
			return nil, err
		}
		scanned := new(node)
		if err := s.fill(scanned, dir, "", 0); err != nil {
			return nil, err
		}
		merged = layOver(scanned, merged)
	}
	return merged, nil
}

// layOver returns the scan of one folder over another, as an overlay would merge them.
// It changes neither, and keeps their whiteouts for the layers further down.
func layOver(top, bottom *node) *node {
	if top.opaque {
		return top
	}
	merged := *top
	merged.opaque = bottom.opaque
	merged.children = slices.Clone(top.children)
	for i := range merged.children {
		child := &merged.children[i]
		switch below := bottom.child(child.name); {
		case below == nil || !child.isDir():
		case below.isDir():
			*child = *layOver(child, below)
		default:
			child.opaque = true // What it has replaced was itself hiding the rest.
		}
	}
	for _, child := range bottom.children {
		if top.child(child.name) == nil {
			merged.children = append(merged.children, child)
		}
	}
	slices.SortFunc(merged.children, func(a, b node) int { return strings.Compare(a.name, b.name) })
	return &merged
}

// Descend returns the folders that some layers, topmost first, have at an absolute path.
// It follows no link. The caller closes them.
func Descend(layers []int, path string) []int {
	current := stack(layers).open(".")
	for name := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '/' }) {
		next := current.open(name)
		current.close()
		current = next
	}
	return current
}

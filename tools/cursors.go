package tools

import "sync"

// maxCursors is well over the number of commands that a sandbox remembers.
const maxCursors = 4096

type cursorKey struct{ sandbox, process string }

// cursors remembers how much of each process's output has been shown. It forgets
// the oldest first, at the cost of showing some output twice.
type cursors struct {
	mu      sync.Mutex // guards the fields below
	offsets map[cursorKey]int64
	order   []cursorKey
}

func (c *cursors) get(key cursorKey) int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.offsets[key]
}

// advance moves a cursor forwards only, and reports whether it moved.
func (c *cursors) advance(key cursorKey, offset int64) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.offsets == nil {
		c.offsets = make(map[cursorKey]int64)
	}
	if _, known := c.offsets[key]; !known {
		c.order = append(c.order, key)
	}
	moved := offset > c.offsets[key]
	c.offsets[key] = max(c.offsets[key], offset)
	if len(c.order) > maxCursors {
		delete(c.offsets, c.order[0])
		c.order = c.order[1:]
	}
	return moved
}

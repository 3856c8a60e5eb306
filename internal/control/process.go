package control

import (
	"crypto/rand"
	"strings"
	"time"
)

// HoldTime is how long a command that holds its output waits for its first reader.
const HoldTime = 30 * time.Second

// NewProcessID returns a random ID for a command or a cell, which starts with the prefix.
func NewProcessID(prefix string) string { return prefix + strings.ToLower(rand.Text()[:9]) }

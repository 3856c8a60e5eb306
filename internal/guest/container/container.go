// Package container is the guest in a sandbox that a runtime such as Docker has
// made, and that the host can reach only by running another program in it.
//
// "tiffin-guest serve" is the container's main process, and its first line on
// standard error says why it ended. For each connection the host runs
// "tiffin-guest relay", which hands its standard input and output to the first
// and waits.
//
// The adapter must keep the workload from changing the file that it runs. It
// should also give both CAP_SETPCAP: the kernel keeps a process from looking into
// one that has a capability that it lacks.
package container

import (
	"crypto/rand"
	"encoding/json"
	"time"
)

// Threads is how many threads the guest starts before any workload runs, and
// keeps. It shares the workload's limit on processes, and Go dies if it cannot
// start a thread that it needs.
const Threads = 20

// Settings are what the guest must do for its adapter.
type Settings struct {
	// NoSetuid forbids making setuid and setgid files, for a sandbox that can
	// write where the host would honour them.
	NoSetuid bool `json:"no_setuid,omitempty"`
	// Guarded are the host's folders in the sandbox. Where the kernel can, it
	// refuses connections to the sockets that appear in them.
	Guarded []string `json:"guarded,omitempty"`
	// Unguarded are the other mounts, which may be sockets that were asked for.
	Unguarded []string `json:"unguarded,omitempty"`
	// Shared are volumes to open to every user, if they are still root's with mode 0755.
	Shared []string `json:"shared,omitempty"`
	// Restrict is for a runtime that leaves its kernel's controls open to a container.
	Restrict *Restrictions `json:"restrict,omitempty"`
	// AwaitHost, if not zero, is how long the guest waits for its first connection. It is for
	// a runtime that can lose track of a container, which nobody could then reach or remove.
	AwaitHost time.Duration `json:"await_host_ns,omitempty"`
	// Instance is set by Args, and is that of changes.Root.
	Instance string `json:"instance,omitempty"`
}

// Restrictions have the guest replace /dev, make /sys and the settings in /proc
// read-only, and set the host name, before any workload runs. The adapter must give it
// CAP_SYS_ADMIN, which it then gives up.
type Restrictions struct {
	// DevSize is how many bytes /dev and /dev/shm may hold together.
	DevSize int64 `json:"dev_size"`
}

// Args returns the arguments that start the guest of one new container with these settings.
func (s Settings) Args() []string {
	s.Instance = rand.Text()
	// Marshal cannot fail for this type.
	text, _ := json.Marshal(s)
	return []string{"serve", string(text)}
}

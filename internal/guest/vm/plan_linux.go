// Package vm is the guest as the init of a virtual machine that has two disks, a
// vsock device and no network.
//
// Init does in the machine what the local backend does on a host: it launches a
// jail, with a second guest as that jail's PID 1, and passes the host's streams on
// to it. So commands, limits and pauses behave as they do there, and the workload
// has no way to the disks, the console or the vsock device.
//
// Once it has booted, init dials the host on Port. The host sends a Plan and gets
// a Report, and that connection becomes the first stream. For each further one the
// host dials init on the same port. When the jail ends or anything fails, init
// writes why on the console, after ExitPrefix, and stops the machine.
package vm

import (
	"encoding/binary"
	"encoding/json"
	"io"
	"time"

	"github.com/tiffin-sandbox/tiffin/internal/cgroup"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

const (
	// Command is the argument with which the kernel must start the guest.
	Command = "vm"
	// Port is the vsock port of both sides.
	Port = 1024
	// ExitPrefix starts the console's line that says why the machine stopped.
	ExitPrefix = "tiffin-guest: "
	// ImageDir is the folder of the read-only disk that holds the image.
	ImageDir = "root"
)

// What the initial RAM disk holds. Modules load in the order of their names, and
// those that capturing traffic takes only when the kernel asks for them.
const (
	Program        = "init"
	BootModules    = "modules"
	NetworkModules = "network-modules"
)

// A Plan describes the sandbox to make in the machine.
type Plan struct {
	ID     string
	Limits cgroup.Limits
	Disk   int64
	// Restart says that the writable disk holds the files of an earlier run.
	Restart bool
	// Now and Seed are for a machine with no clock or no random numbers of its own.
	Now  time.Time
	Seed [32]byte
}

// A Report says how a sandbox's limits turned out.
type Report struct {
	// Missing says, by cgroup controller, why a limit is not enforced.
	Missing map[string]string
}

// Start is the host's side of the first connection.
func Start(conn io.ReadWriter, plan Plan) (report Report, err error) {
	err = send(conn, plan)
	if err == nil {
		err = receive(conn, &report)
	}
	return report, err
}

func send(w io.Writer, v any) error {
	body, err := json.Marshal(v)
	if err != nil {
		return err
	}
	if len(body) > 0xffff {
		return fault.Protocol.Errorf("a boot message of %d bytes is too long", len(body))
	}
	_, err = w.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(body))), body...))
	return err
}

// receive reads what send wrote, and nothing that follows it.
func receive(r io.Reader, v any) error {
	var size [2]byte
	if _, err := io.ReadFull(r, size[:]); err != nil {
		return err
	}
	body := make([]byte, binary.BigEndian.Uint16(size[:]))
	if _, err := io.ReadFull(r, body); err != nil {
		return err
	}
	return json.Unmarshal(body, v)
}

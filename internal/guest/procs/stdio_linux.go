package procs

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// stdio is the descriptors of a process, and the guest's ends of them.
type stdio struct {
	child    []int    // for confine.Process.Files; start closes them
	input    *os.File // nil if the process has no input
	terminal bool     // input is the terminal's master
	pumps    []*pump
}

// addNull gives the process an empty input.
func (s *stdio) addNull() error {
	fd, err := unix.Open("/dev/null", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err == nil {
		s.child = append(s.child, fd)
	}
	return err
}

// addPipe gives the process its next descriptor, and returns the guest's end.
// The pipe belongs to uid, or the process could not open /dev/stdout.
func (s *stdio) addPipe(childReads bool, uid uint32) (*os.File, error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, err
	}
	own, child := ends[0], ends[1]
	if childReads {
		own, child = child, own
	}
	s.child = append(s.child, child)
	if uid != 0 {
		// An unknown user fails later, with a better message.
		_ = unix.Fchown(child, int(uid), -1)
	}
	// This cannot fail on a new pipe.
	_, _ = unix.FcntlInt(uintptr(own), unix.F_SETFL, unix.O_NONBLOCK)
	return os.NewFile(uintptr(own), "pipe"), nil
}

// addOutput gives the process its standard output and error.
func (s *stdio) addOutput(to *log, combine bool, uid uint32) error {
	for _, stderr := range []bool{false, true} {
		if stderr && combine {
			s.child = append(s.child, s.child[1])
			break
		}
		file, err := s.addPipe(false, uid)
		if err != nil {
			return err
		}
		s.pumps = append(s.pumps, newPump(file, stderr, to))
	}
	return nil
}

// addTerminal gives the process a terminal as all three streams.
func (s *stdio) addTerminal(to *log, cols, rows uint16, uid uint32) error {
	master, err := unix.Open("/dev/pts/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("open a terminal: %w", err)
	}
	s.input, s.terminal = os.NewFile(uintptr(master), "terminal"), true
	s.pumps = []*pump{newPump(s.input, false, to)}
	number, err := unix.IoctlGetUint32(master, unix.TIOCGPTN)
	if err == nil {
		err = unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0)
	}
	slave := -1
	if err == nil {
		slave, err = unix.Open(fmt.Sprint("/dev/pts/", number), unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	}
	if err != nil {
		return fmt.Errorf("open a terminal: %w", err)
	}
	s.child = []int{slave, slave, slave}
	// An unknown user fails later, with a better message.
	_ = unix.Fchown(slave, int(uid), -1)
	return s.resize(cols, rows)
}

func (s *stdio) resize(cols, rows uint16) (err error) {
	if closed := s.pumps[0].conn.Control(func(fd uintptr) {
		err = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &unix.Winsize{Col: cols, Row: rows})
	}); closed != nil {
		// The process has ended.
		return nil
	}
	return err
}

// closeChild closes the guest's copies of the process's descriptors.
func (s *stdio) closeChild() {
	for i, fd := range s.child {
		if i == 0 || fd != s.child[i-1] {
			unix.Close(fd)
		}
	}
	s.child = nil
}

// run starts the pumps. Closing a terminal hangs up on its process, so that waits
// until the process has exited.
func (s *stdio) run(exited <-chan struct{}) {
	for _, p := range s.pumps {
		go func() {
			p.run()
			if s.terminal {
				<-exited
			}
			_ = p.file.Close()
		}()
	}
}

// flush moves the output so far to the log, and then sends the rest to next.
func (s *stdio) flush(next *log) {
	for _, p := range s.pumps {
		p.flush()
		p.log.Store(next)
	}
}

// discard closes everything, for a process that did not start.
func (s *stdio) discard() {
	s.closeChild()
	// Closing a nil file is harmless.
	_ = s.input.Close()
	for _, p := range s.pumps {
		_ = p.file.Close()
	}
}

// enlargePipe lets a command read one large piece of input while the next is on its way.
func enlargePipe(pipe *os.File) {
	const inputPipeSize = 1 << 20
	raw, err := pipe.SyscallConn()
	if err != nil {
		return
	}
	// This fails if the user is at the kernel's quota for pipes.
	_ = raw.Control(func(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, inputPipeSize) })
}

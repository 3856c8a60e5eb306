package control

import (
	"context"
	"io"
	"io/fs"
	"net"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// The interfaces in this file take package wire's requests as plain data, since those
// are already the checked form of each call. An implementation need not speak the
// guest's protocol. What the replies hold comes from the sandbox, and is hostile.

// Commands runs programs in a sandbox. A request with no ID gets a random one.
type Commands interface {
	// Run starts a command and follows it to its end. If ctx ends first, or a stream
	// fails, Run kills the command.
	Run(ctx context.Context, req wire.StartRequest, streams Streams) (Outcome, error)
	// Start starts a command in the background. The streams are served until the
	// command ends or the handle is closed.
	Start(ctx context.Context, req wire.StartRequest, streams Streams) (Process, error)
	List(ctx context.Context) ([]wire.ProcessInfo, error)
	// Get returns a command, or an error of class NotFound.
	Get(ctx context.Context, id string) (Process, error)
	EndSession(ctx context.Context, session string) error
}

// Streams are a command's input and output.
type Streams struct {
	// Stdin, if not nil, is sent to the command, whose input is then closed.
	Stdin io.Reader
	// Output gets the output in order. It may be nil for Start.
	Output func(Chunk) error
	// Done is for Start with an Output. It is called once, after the last Output.
	Done func(Outcome, error)
}

// A Chunk is a piece of a command's output. Data is valid only during the call
// that is given it.
type Chunk struct {
	Offset int64
	Stderr bool
	Data   []byte
}

// An Outcome is how far a command's output was read, and how the command stood then.
type Outcome struct {
	// Exit is nil while the command runs.
	Exit *Exit
	// Next is the offset after the last byte that was delivered.
	Next int64
	// Missed counts the bytes that were wanted and that the sandbox no longer had.
	Missed int64
}

// A Process is a command in the background.
type Process interface {
	ID() string
	PID() int
	// Attach delivers the output from offset on, until the command ends.
	Attach(ctx context.Context, offset int64, output func(Chunk) error) (Outcome, error)
	// Output delivers what there is from offset on, without waiting for more.
	Output(ctx context.Context, offset int64, output func(Chunk) error) (Outcome, error)
	Write(ctx context.Context, data []byte) error
	CloseStdin(ctx context.Context) error
	Resize(ctx context.Context, cols, rows uint16) error
	Signal(ctx context.Context, sig Signal) error
}

// Code runs cells in interpreters that keep their state.
type Code interface {
	// Run runs a cell. Its output is the series of frames that package wire describes.
	Run(ctx context.Context, req wire.StartRequest, output func(Chunk) error) (Exit, wire.CellExit, error)
	Create(ctx context.Context, req wire.ContextRequest) (wire.ContextInfo, error)
	List(ctx context.Context) ([]wire.ContextInfo, error)
	Interrupt(ctx context.Context, name string) error
	Restart(ctx context.Context, name string) error
	Remove(ctx context.Context, name string) error
}

// Files reads and writes a sandbox's files. Its callers add the path to its errors.
type Files interface {
	Stat(ctx context.Context, req wire.StatRequest) (wire.FileInfo, error)
	List(ctx context.Context, dir wire.Target) ([]wire.FileInfo, error)
	Glob(ctx context.Context, req wire.GlobRequest) (wire.GlobReply, error)
	Search(ctx context.Context, req wire.SearchRequest) (wire.SearchReply, error)
	Attrs(ctx context.Context, req wire.AttrsRequest) ([][]wire.Attr, error)
	// Home returns the home directory of the target's user.
	Home(ctx context.Context, user wire.Target) (wire.Text, error)
	// Open adds the path to its errors itself, and so does the reader that it returns.
	Open(ctx context.Context, req wire.ReadRequest) (io.ReadCloser, error)
	Watch(ctx context.Context, req wire.WatchRequest) (Watcher, error)
	// Pack gives a file or a tree to the download as a tar archive.
	Pack(ctx context.Context, src wire.Target, archive Download) error

	Mkdir(ctx context.Context, dir wire.Target) error
	Move(ctx context.Context, req wire.MoveRequest) error
	Remove(ctx context.Context, req wire.RemoveRequest) error
	Chmod(ctx context.Context, req wire.ChmodRequest) error
	Chown(ctx context.Context, req wire.ChownRequest) error
	SetAttrs(ctx context.Context, req wire.SetAttrsRequest) error
	Edit(ctx context.Context, req wire.EditRequest) (wire.EditReply, error)
	Write(ctx context.Context, req wire.WriteRequest, content Upload) error
	WriteAll(ctx context.Context, user string, files []File) error
	// SaveResult is the one write that the audit trail leaves out. The guest keeps it
	// to new files in wire.ResultsDir.
	SaveResult(ctx context.Context, req wire.SaveResultRequest, data []byte) error
	// Unpack unpacks a tar archive at dst. The source says where on the caller's
	// machine it came from, for the audit trail, and may be empty.
	Unpack(ctx context.Context, dst wire.UnpackRequest, archive Upload, source string) error
}

// An Upload is the body of a call, which may have to be sent more than once.
type Upload struct {
	Send func(io.Writer) error
	// Rewind is called before each further Send, and fails if there can be none. It
	// is nil if Send starts afresh each time.
	Rewind func() error
}

// A Download takes the body of a reply, which may come more than once.
type Download struct {
	Receive func(io.Reader) error
	// CanRestart reports whether Receive may be called again after a failure. It is
	// nil if that is always so.
	CanRestart func() bool
}

// A File is one file of a batch.
type File struct {
	Path string
	Data []byte
	Mode fs.FileMode
}

// A Watcher reports the changes in a directory.
type Watcher interface {
	// Next waits for a change. After Close, its error is fs.ErrClosed.
	Next() (wire.WatchEvent, error)
	Close() error
}

// Ports reaches the TCP ports on a sandbox's loopback.
type Ports interface {
	Dial(ctx context.Context, port uint16) (net.Conn, error)
	// Join carries conn to a port until both sides are done or ctx is, and closes it.
	// If the port cannot be reached, it resets conn and says why.
	Join(ctx context.Context, port uint16, conn *net.TCPConn) error
	Wait(ctx context.Context, port uint16) error
}

// MaxRead is the largest file that ReadFile brings into memory.
const MaxRead = 256 << 20

// ReadFile returns the contents of a regular file of up to 256 MiB. Its errors are of
// type *fs.PathError.
func ReadFile(ctx context.Context, files Files, file wire.Target) ([]byte, error) {
	r, err := files.Open(ctx, wire.ReadRequest{Target: file, Length: -1})
	if err != nil {
		return nil, err
	}
	defer r.Close()
	data, err := io.ReadAll(io.LimitReader(r, MaxRead+1))
	if err != nil {
		return nil, err
	}
	if len(data) > MaxRead {
		tooLarge := fault.WithHint(fault.Limit.Errorf("the file is over %d MiB", MaxRead>>20), "stream it with Open")
		return nil, &fs.PathError{Op: "read", Path: string(file.Path), Err: tooLarge}
	}
	return data, nil
}

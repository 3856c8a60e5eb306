package relay

import (
	"io"
	"io/fs"
	"net"
	"time"

	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// The calls on commands. Run and Start take the command's input as a body, if it has any.
var (
	Run = Op[RunRequest, control.Outcome]{"Run"}
	// Start sends a message with a Process, and then the output if that is wanted.
	Start      = Op[RunRequest, control.Outcome]{"Start"}
	Processes  = Op[None, []wire.ProcessInfo]{"Processes"}
	GetProcess = Op[string, Process]{"GetProcess"}
	EndSession = Op[string, None]{"EndSession"}

	// Abandon kills the command with an id. Unlike Signal, it wakes no sandbox.
	Abandon = Op[string, None]{"Abandon"}

	Attach     = Op[ProcessRequest, control.Outcome]{"Attach"}
	Input      = Op[ProcessRequest, None]{"Input"}
	CloseInput = Op[ProcessRequest, None]{"CloseInput"}
	Resize     = Op[ProcessRequest, None]{"Resize"}
	Signal     = Op[ProcessRequest, None]{"Signal"}
)

// The calls on code contexts.
var (
	RunCell          = Op[wire.StartRequest, CellOutcome]{"RunCell"}
	CreateContext    = Op[wire.ContextRequest, wire.ContextInfo]{"CreateContext"}
	Contexts         = Op[None, []wire.ContextInfo]{"Contexts"}
	InterruptContext = Op[string, None]{"InterruptContext"}
	RestartContext   = Op[string, None]{"RestartContext"}
	RemoveContext    = Op[string, None]{"RemoveContext"}
)

// The calls on files.
var (
	Stat     = Op[wire.StatRequest, wire.FileInfo]{"Stat"}
	ListDir  = Op[wire.Target, []wire.FileInfo]{"ListDir"}
	Glob     = Op[wire.GlobRequest, wire.GlobReply]{"Glob"}
	Search   = Op[wire.SearchRequest, wire.SearchReply]{"Search"}
	Attrs    = Op[wire.AttrsRequest, [][]wire.Attr]{"Attrs"}
	Home     = Op[wire.Target, wire.Text]{"Home"}
	Mkdir    = Op[wire.Target, None]{"Mkdir"}
	Move     = Op[wire.MoveRequest, None]{"Move"}
	Remove   = Op[wire.RemoveRequest, None]{"Remove"}
	Chmod    = Op[wire.ChmodRequest, None]{"Chmod"}
	Chown    = Op[wire.ChownRequest, None]{"Chown"}
	SetAttrs = Op[wire.SetAttrsRequest, None]{"SetAttrs"}
	EditFile = Op[wire.EditRequest, wire.EditReply]{"EditFile"}

	// Open and Watch send an empty message once they have begun. Open then sends a body,
	// and Watch a message for each wire.WatchEvent. Pack sends a body, and sends it again if
	// that breaks off.
	Open  = Op[wire.ReadRequest, None]{"Open"}
	Watch = Op[wire.WatchRequest, None]{"Watch"}
	Pack  = Op[wire.Target, None]{"Pack"}

	// Write and Unpack take a body, and take it again after each message that they send.
	Write      = Op[wire.WriteRequest, None]{"Write"}
	Unpack     = Op[UnpackRequest, None]{"Unpack"}
	WriteAll   = Op[WriteAllRequest, None]{"WriteAll"}
	SaveResult = Op[SaveResultRequest, None]{"SaveResult"}
)

// The calls on ports. Dial sends an empty message once it has connected, and then each side
// sends a body.
var (
	Dial      = Op[uint16, None]{"Dial"}
	AwaitPort = Op[uint16, None]{"AwaitPort"}
)

// A RunRequest is a command, and which of its streams the client serves.
type RunRequest struct {
	Command               wire.StartRequest
	HasInput, WantsOutput bool
}

// A Process is a command in the background.
type Process struct {
	ID  string
	PID int
	// After is when the sandbox had last stopped. A later stop has ended the process.
	After time.Time
	// Holder names the start that holds the output for its first reader, if one does.
	Holder string
}

// A ProcessRequest is a call on a process. Each kind of call uses only its own fields.
type ProcessRequest struct {
	Process Process

	Offset              int64
	Follow, WantsOutput bool
	Data                []byte
	Cols, Rows          uint16
	Signal              control.Signal
}

// A CellOutcome is how a cell ended.
type CellOutcome struct {
	Exit control.Exit
	Cell wire.CellExit
}

// An UnpackRequest says where an archive goes, and where it came from.
type UnpackRequest struct {
	To     wire.UnpackRequest
	Source string
}

// A WriteAllRequest holds some small files.
type WriteAllRequest struct {
	User  string
	Files []File
}

// A File is a control.File.
type File struct {
	Path wire.Text
	Data []byte
	Mode fs.FileMode
}

// A SaveResultRequest holds a piece of a tool's result.
type SaveResultRequest struct {
	To   wire.SaveResultRequest
	Data []byte
}

// A Socket is a connection that can be half closed, and reset.
type Socket interface {
	net.Conn
	CloseWrite() error
	SetLinger(seconds int) error
}

// Carry joins a socket to a stream until both directions have ended, and closes it. in is
// the body that the stream's other side sends. If a direction fails, the socket is reset.
// The caller must then end the stream, which stops the other direction.
func (s *Stream) Carry(socket Socket, in io.Reader) error {
	defer socket.Close()
	ended := make(chan error, 2)
	go func() {
		_, err := io.Copy(s, socket)
		if err == nil {
			err = s.Send(KindEnd, nil)
		}
		ended <- err
	}()
	go func() {
		sink := &socketSink{socket: socket}
		_, err := io.Copy(sink, in)
		if err == nil {
			_ = socket.CloseWrite() // This fails if the peer has gone, as reading then says.
		}
		if sink.failed { // What the peer wrote before it went must still be delivered.
			err = nil
		}
		ended <- err
	}()
	for range 2 {
		if err := <-ended; err != nil {
			_ = socket.SetLinger(0)
			return err
		}
	}
	return nil
}

// A socketSink tells a failure to write to a socket from one to read the stream.
type socketSink struct {
	socket Socket
	failed bool
}

func (s *socketSink) Write(data []byte) (int, error) {
	n, err := s.socket.Write(data)
	s.failed = err != nil
	return n, err
}

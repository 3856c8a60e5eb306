// Package repl runs cells in a stock Python, Node.js or shell.
//
// The interpreter reads its program from standard input. It takes each cell from
// descriptor 3, as a line of JSON, except that a shell takes it as more of its
// program. It answers with lines on descriptor 4:
//
//	started       the cell can now be interrupted with SIGINT
//	TYPE {...}    any number of messages, typed and shaped like Jupyter's
//	done STATUS   zero if the cell succeeded
//
// Standard output and error carry nothing but what the cell prints.
package repl

import (
	"bufio"
	"bytes"
	"embed" // for the programs
	"encoding/json"
	"errors"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

var (
	//go:embed cells.py
	pythonProgram string
	//go:embed cells.js
	nodeProgram string
	// pythonModules are the parts of the Python program that most cells do not need.
	//go:embed tiffin_*.py
	pythonModules embed.FS
)

// withModules returns the Python program with the text of its modules, which it compiles
// only when it imports them.
func withModules(program string) string {
	sources := make(map[string]string)
	files, _ := pythonModules.ReadDir(".") // Embedded files can always be read.
	for _, file := range files {
		source, _ := pythonModules.ReadFile(file.Name())
		sources[strings.TrimSuffix(file.Name(), ".py")] = string(source)
	}
	literal, _ := json.Marshal(sources) // This JSON is also Python.
	const placeholder = "MODULES: dict[str, str] = "
	return strings.Replace(program, placeholder+"{}", placeholder+string(literal), 1)
}

// A Cell is code to run, and where its news goes.
type Cell struct {
	Code  string   `json:"code"`
	Env   []string `json:"env,omitempty"` // NAME=value
	Count int      `json:"count"`

	// Started is called once the cell can be interrupted.
	Started func() `json:"-"`
	// Emit takes the next piece of the cell's messages, which are lines.
	Emit func(piece []byte) `json:"-"`
}

// Command returns the names that a language's interpreter goes by, best first,
// and its arguments. It returns no names for a shell or a language that is not
// built in.
func Command(language string) (names, args []string) {
	switch language {
	case wire.Python:
		return []string{"python3", "python"}, []string{"-u", "-"}
	case wire.JavaScript:
		return []string{"node", "nodejs"}, []string{"-"}
	case wire.TypeScript:
		return []string{"node", "nodejs"}, []string{"-", language}
	}
	return nil, nil
}

// A Conn is the guest's ends of an interpreter's pipes.
type Conn struct {
	stdin, cells, answers *os.File
	lines                 *bufio.Reader
	request               func(Cell) ([]byte, error)
}

// New takes over the pipes of an interpreter that is about to start.
func New(language string, stdin, cells, answers *os.File) *Conn {
	c := &Conn{
		stdin:   stdin,
		cells:   cells,
		answers: answers,
		lines:   bufio.NewReaderSize(answers, 32<<10),
		request: jsonRequest,
	}
	var program string
	switch language {
	case wire.Python:
		program = withModules(pythonProgram)
	case wire.JavaScript, wire.TypeScript:
		program = nodeProgram
	case wire.Shell:
		_ = cells.Close()
		// The program fits in any pipe, so the write cannot block.
		_, _ = stdin.WriteString(shellProgram)
		c.cells, c.request = stdin, shellRequest
		return c
	}
	go func() {
		// If the interpreter has died, its exit says so.
		_, _ = stdin.WriteString(program)
		_ = stdin.Close()
	}()
	return c
}

func jsonRequest(cell Cell) ([]byte, error) {
	line, err := json.Marshal(cell)
	return append(line, '\n'), err
}

// Run runs a cell and returns its status. After an error the Conn is of no more
// use; io.EOF means that the interpreter hung up.
func (c *Conn) Run(cell Cell) (status int, err error) {
	request, err := c.request(cell)
	if err != nil {
		return 0, err
	}
	if _, err := c.cells.Write(request); err != nil {
		return 0, io.EOF
	}
	started, midLine := false, false
	for {
		piece, err := c.lines.ReadSlice('\n')
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return 0, io.EOF
		}
		number, done := bytes.CutPrefix(piece, []byte("done "))
		switch {
		case !midLine && !started && string(piece) == "started\n":
			started = true
			cell.Started()
		case !started:
			// This is left over from an earlier cell.
		case !midLine && done:
			return strconv.Atoi(string(bytes.TrimSpace(number)))
		default:
			cell.Emit(piece)
		}
		midLine = err != nil
	}
}

// Interrupt stops the running cell by calling sigint.
func (c *Conn) Interrupt(sigint func()) { sigint() }

// Close ends a Run in progress.
func (c *Conn) Close() { _, _, _ = c.stdin.Close(), c.cells.Close(), c.answers.Close() }

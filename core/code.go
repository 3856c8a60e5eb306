package core

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/tiffin-sandbox/tiffin/core/internal/validate"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/safetext"
	"github.com/tiffin-sandbox/tiffin/internal/textfile"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

const (
	// maxCode bounds a cell, which the audit trail and the guest both hold.
	maxCode = 1 << 20
	// maxQuoted is how much of a guest's words go into one line of a message.
	maxQuoted = 1 << 10
)

// Code runs cells of code in a sandbox, as a notebook does.
//
// A cell runs in a context: an interpreter that keeps its variables from one cell
// to the next. Contexts belong to the sandbox, so every handle on it shares them.
type Code struct {
	code control.Code
}

// A Cell is a piece of code to run.
type Cell struct {
	Code string
	// Language is "python", "javascript", "typescript", "shell", or the language or name
	// of a Jupyter kernel in the image. With the prefix "jupyter:" it is always a kernel.
	// The default is that of the Context, or else Python.
	Language string
	// Context names the context to run in. If there is none of that name, a cell
	// with a Language makes it. The default is named after the language.
	Context string

	// Env sets environment variables while the cell runs. Of Jupyter kernels, only those
	// for Python, R and Java take any; Java gets them as system properties.
	Env map[string]string
	// Timeout, if not zero, interrupts the cell. The wait for the context's
	// earlier cells counts against it; the interpreter's start and a pause do not.
	Timeout time.Duration

	// These work as in a [Command].
	Stdout, Stderr     io.Writer
	OnStdout, OnStderr func(text string)
	// OnResult gets each result as it comes, even one that the Execution has no
	// room for. No two of the writers and callbacks are called at once.
	OnResult func(Display)
}

// Python returns the cell that runs code in the default Python context.
func Python(code string) Cell { return Cell{Code: code, Language: wire.Python} }

// JavaScript returns the cell that runs code in the default Node.js context.
func JavaScript(code string) Cell { return Cell{Code: code, Language: wire.JavaScript} }

// Run runs a cell, after those that reached its context first. A cell that raises
// an error, times out or crashes its interpreter is an Execution and no error. If
// ctx ends first, Run interrupts the cell and returns ctx's error.
//
// An interpreter that is still in the cell five seconds after an interrupt is killed.
func (c *Code) Run(ctx context.Context, cell Cell) (*Execution, error) {
	req, err := cell.request()
	if err != nil {
		return nil, err
	}
	output := newCellOutput(&cell)
	exit, cellExit, err := c.code.Run(ctx, req, output.add)
	if err != nil {
		return nil, fmt.Errorf("run code: %w", err)
	}
	return output.execution(req.Cell.Context, exit, cellExit), nil
}

// request checks the cell, and returns it as a request.
func (c *Cell) request() (wire.StartRequest, error) {
	err := cmp.Or(
		fault.InvalidField("Cell.Code", checkCode(c.Code)),
		fault.InvalidField("Cell.Language", checkContextName(c.Language)),
		fault.InvalidField("Cell.Context", checkContextName(c.Context)),
		fault.InvalidField("Cell.Env", checkCellEnv(c.Env)),
		fault.InvalidField("Cell.Timeout", validate.Duration(c.Timeout)),
	)
	if err != nil {
		return wire.StartRequest{}, err
	}
	target := &wire.Cell{Context: c.Context, Language: canonicalLanguage(c.Language)}
	if target.Context == "" {
		target.Language = cmp.Or(target.Language, wire.Python)
		target.Context = target.Language
	}
	return wire.StartRequest{
		Cell: target,
		// A cell is often the contents of a file, byte order mark and all.
		Script:  wire.Text(textfile.Decode([]byte(c.Code))),
		Env:     control.EnvList(c.Env),
		Timeout: c.Timeout,
	}, nil
}

// canonicalLanguage returns the name that the guest knows for a language's nickname.
func canonicalLanguage(language string) string {
	language = strings.ToLower(strings.TrimSpace(language))
	switch language {
	case "py", "python3":
		return wire.Python
	case "js", "node", "nodejs":
		return wire.JavaScript
	case "sh", "bash":
		return wire.Shell
	case "ts":
		return wire.TypeScript
	}
	return language
}

func checkCode(code string) error {
	if len(code) > maxCode {
		return fault.WithHint(fmt.Errorf("%d bytes is over the limit of 1 MiB", len(code)), "put the data in a file")
	}
	return validate.Text(code)
}

func checkContextName(name string) error {
	if len(name) > maxContextName || safetext.Printable(name) != name {
		return fmt.Errorf("%.40q is not printable text of at most %d bytes", name, maxContextName)
	}
	return nil
}

// checkCellEnv admits only the names that a shell can assign to.
func checkCellEnv(env map[string]string) error {
	const letters, digits = "_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ", "0123456789"
	for name := range env {
		if strings.Trim(name, letters+digits) != "" || strings.IndexAny(name, digits) == 0 {
			return errors.New(safetext.Printable(name) + ": a name has letters, digits and _, and no digit first")
		}
	}
	return validate.Env(env)
}

// oneLine makes a guest's words fit for one line of a message.
func oneLine(text string) string { return safetext.Printable(text[:min(len(text), maxQuoted)]) }

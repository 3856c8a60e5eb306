package tools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tiffin-sandbox/tiffin/core"
)

// A Tool is something that a model can ask for. It is not tied to a sandbox, and
// is safe for concurrent use. Make one with [New], [For] or [Define].
type Tool struct {
	Name        string
	Description string
	// Schema is the JSON schema of the arguments: an object with no references,
	// made of plain maps and slices. Copy it before you change it.
	Schema map[string]any
	Hints  Hints

	// Example, if not empty, is valid arguments, for a model that sees no schema.
	Example string
	// Shorthand, if not empty, names the argument that a bare string stands for.
	Shorthand string

	run func(context.Context, *core.Sandbox, []byte) (Result, error)
	// stopNote, if not nil, returns what to add to a result if the sandbox has stopped.
	stopNote func(*core.Sandbox) string
}

// Hints say what a call may do to the sandbox, for a client that asks before it
// acts. They enforce nothing.
type Hints struct {
	// ReadOnly tools leave the workload's files and processes as they are.
	ReadOnly bool
	// Destructive tools may overwrite or remove something.
	Destructive bool
	// Idempotent tools do nothing more when a call is repeated.
	Idempotent bool
}

// A Result is what the model is told.
type Result struct {
	// Text is valid UTF-8, and never empty.
	Text string
	// Failed says that the call did not do what was asked, or that its command
	// failed. Text says so as well.
	Failed bool
	// Images are for a model that can see. Text names their files.
	Images []Image
}

// An Image is a picture from the sandbox. The standard tools encode each afresh as a PNG
// or a JPEG of at most 1,568 pixels a side, and those of one Result total 600 kB at most.
type Image struct {
	MediaType string
	Data      []byte
	// Path is where the original is in the sandbox, or empty if it could not be saved.
	Path string
}

// Define returns a tool whose arguments are the fields of the struct Args. A
// field is required unless its json tag says omitempty, and is described by its
// jsonschema_description tag. Args must not refer to itself. An error from run is
// shown to the model, unless it is one of those that [Tool.Call] returns.
//
// Define panics if Args is not a struct.
func Define[Args any](
	name, description string, run func(context.Context, *core.Sandbox, Args) (Result, error),
) Tool {
	params := parametersOf[Args]()
	return Tool{
		Name: name, Description: description, Schema: params.plain(),
		run: func(ctx context.Context, sb *core.Sandbox, data []byte) (Result, error) {
			var args Args
			if err := params.decode(data, &args); err != nil {
				return failure(fmt.Errorf("%w. %s takes %s", err, name, params)), nil
			}
			return run(ctx, sb, args)
		},
	}
}

// Call runs the tool in sb, with a JSON object of arguments.
//
// Whatever the model could put right, such as bad arguments, a missing file or a
// command that fails, is a Result. An error means that there is no use in going
// on: ctx has ended, or the sandbox is gone, closed or does not answer.
func (t Tool) Call(ctx context.Context, sb *core.Sandbox, args []byte) (Result, error) {
	return t.CallWith(ctx, sb, args, CallOptions{})
}

// CallOptions adjust one call, for a caller whose own client is waiting.
type CallOptions struct {
	// Started is when the client asked. Options.MaxWait counts from it. The default is now.
	Started time.Time
	// OnOutput, if not nil, gets the latest line of a command's or a cell's output as it
	// changes. It must not block. If the call runs on past MaxWait, so do calls of OnOutput.
	OnOutput func(line string)
}

type callOptionsKey struct{}

// callOptionsOf returns the options of the call that ctx belongs to.
func callOptionsOf(ctx context.Context) CallOptions {
	opts, _ := ctx.Value(callOptionsKey{}).(CallOptions)
	return opts
}

// CallWith is [Tool.Call] with options.
func (t Tool) CallWith(ctx context.Context, sb *core.Sandbox, args []byte, opts CallOptions) (Result, error) {
	if t.run == nil {
		return Result{}, fmt.Errorf("tool %q was not made by Define: %w", t.Name, core.ErrInvalid)
	}
	if opts.Started.IsZero() {
		opts.Started = time.Now()
	}
	res, err := t.run(context.WithValue(ctx, callOptionsKey{}, opts), sb, args)
	if err != nil {
		if cause := fatalCause(ctx, sb, err); cause != nil {
			return Result{}, fmt.Errorf("%s: %w", t.Name, cause)
		}
		res = failure(err)
	}
	res.Text = cmp.Or(strings.ToValidUTF8(res.Text, replacement), "[no output]") + refusalNotes(sb)
	if t.stopNote != nil && sb != nil {
		res.Text += t.stopNote(sb)
	}
	return res, nil
}

// fatalCause returns why no call can follow the one that failed with err, or nil.
func fatalCause(ctx context.Context, sb *core.Sandbox, err error) error {
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.Is(err, core.ErrLost), errors.Is(err, core.ErrUnavailable), errors.Is(err, core.ErrProtocol):
		return err
	case errors.Is(err, core.ErrInvalid) && sb != nil:
		// A closed handle has the same class as a bad argument.
		_, err := sb.Info(ctx)
		return err
	}
	return nil
}

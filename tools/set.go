package tools

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

const (
	defaultTimeout    = 2 * time.Minute
	defaultMaxTimeout = 10 * time.Minute
	// unattendedTimeout is the default of both timeouts with MaxWait, when no client waits for them.
	unattendedTimeout = time.Hour
	defaultMaxOutput  = 16 << 10
	defaultMaxSaved   = 64 << 20
	minOutput         = 1 << 10
)

// Options are the operator's limits. No argument of a tool can widen them.
type Options struct {
	// Timeout is for a command that names none. The default is 2 minutes, or
	// MaxTimeout if that is less.
	Timeout time.Duration
	// MaxTimeout is the longest that a model can wait for a command. The default
	// is 10 minutes, or Timeout if that is more. Nothing waits for a background
	// command, which may run for as long as the sandbox lives.
	MaxTimeout time.Duration
	// MaxWait, if not zero, is the longest that one call takes, for a client that gives up
	// on slow calls. A command, a cell or any other call that is not done by then returns
	// a process id and runs on, until it ends or the sandbox's handle is closed. With
	// MaxWait, the default of both timeouts is 1 hour.
	MaxWait time.Duration

	// MaxOutput is how many bytes of output, of a file or of a listing one result
	// shows. The default is 16 KiB, and the least 1 KiB.
	MaxOutput int
	// MaxSaved is how many bytes of a longer output are saved in the sandbox for
	// the model to page through. The default is 64 MiB.
	MaxSaved int64

	// PortURL returns the URL that expose_port gives the user for a port. The default
	// listens on this machine's loopback, so set it if the user is on another machine.
	PortURL func(ctx context.Context, sb *core.Sandbox, port int) (string, error)
}

// A set is what the standard tools share.
type set struct {
	Options
	cursors     cursors
	toldOfStops cursors // the time of the last stop that the model knows of, for each sandbox
	jobs        jobTable
	forwardings forwardingTable
}

// For returns the standard tools, with descriptions that fit sb.
func For(ctx context.Context, sb *core.Sandbox, opts Options) ([]Tool, error) {
	info, err := sb.Info(ctx)
	if err != nil {
		return nil, fmt.Errorf("describe the sandbox: %w", err)
	}
	return New(info, opts)
}

// New is For without a sandbox at hand. The descriptions tell the model of the
// Workdir, RepoDir, Mounts, Network and Secrets in info, which may be empty. It fails
// only if opts make no sense, with core.ErrInvalid.
func New(info core.Info, opts Options) ([]Tool, error) {
	if err := opts.resolve(); err != nil {
		return nil, err
	}
	s, layout := &set{Options: opts}, describeLayout(info)
	// The three tools that act on a process bound their own waits.
	all := []Tool{
		s.withMaxWait(s.runCommandTool(describeNetwork(info), layout)),
		s.processOutputTool(),
		s.sendInputTool(),
		s.killProcessTool(),
		s.withMaxWait(s.exposePortTool()),
		s.withMaxWait(s.readFileTool()),
		s.withMaxWait(writeFileTool()),
		s.withMaxWait(editFileTool()),
		s.withMaxWait(s.listFilesTool(layout)),
		s.withMaxWait(s.searchFilesTool()),
		s.withMaxWait(s.runCodeTool()),
		s.withMaxWait(checkpointTool()),
		s.withMaxWait(rollbackTool()),
		s.withMaxWait(s.showChangesTool()),
	}
	for i := range all {
		all[i].stopNote = s.stopNote
	}
	return all, nil
}

// stopNote returns a line that tells of a sandbox's last stop, after a newline. It is
// empty if there has been none, or if the model has been told.
func (s *set) stopNote(sb *core.Sandbox) string {
	stop := sb.LastStop()
	if stop.At.IsZero() || !s.toldOfStops.advance(cursorKey{sandbox: sb.ID()}, stop.At.UnixNano()) {
		return ""
	}
	return fmt.Sprintf("\n[The sandbox has stopped since it was last used (%s). Its files are kept. Its processes, "+
		"shells and interpreters are gone: start again those that you need.]", printable(stop.Reason))
}

// resolve checks the options and fills in their defaults.
func (o *Options) resolve() error {
	timeout, maxTimeout := defaultTimeout, defaultMaxTimeout
	if o.MaxWait != 0 {
		timeout, maxTimeout = unattendedTimeout, unattendedTimeout
	}
	o.MaxTimeout = cmp.Or(o.MaxTimeout, max(o.Timeout, maxTimeout))
	o.Timeout = cmp.Or(o.Timeout, min(o.MaxTimeout, timeout))
	o.MaxOutput = cmp.Or(o.MaxOutput, defaultMaxOutput)
	o.MaxSaved = cmp.Or(o.MaxSaved, defaultMaxSaved)

	var problem string
	switch {
	case o.MaxTimeout < time.Millisecond:
		problem = fmt.Sprintf("MaxTimeout is %s: give a duration such as 10m", o.MaxTimeout)
	case o.Timeout < time.Millisecond:
		problem = fmt.Sprintf("Timeout is %s: give a duration such as 30s", o.Timeout)
	case o.Timeout > o.MaxTimeout:
		problem = fmt.Sprintf("Timeout is %s, which is over the MaxTimeout of %s", o.Timeout, o.MaxTimeout)
	case o.MaxWait != 0 && o.MaxWait < time.Millisecond:
		problem = fmt.Sprintf("MaxWait is %s: give a duration such as 45s", o.MaxWait)
	case o.MaxOutput < minOutput:
		problem = fmt.Sprintf("MaxOutput is %d bytes, and the least is %d", o.MaxOutput, minOutput)
	case o.MaxSaved < 0:
		problem = "MaxSaved is negative"
	default:
		return nil
	}
	return fmt.Errorf("%w: Options.%s", core.ErrInvalid, problem)
}

// describeTimeouts tells a model how long a command or a cell may take.
func (s *set) describeTimeouts() string {
	text := fmt.Sprintf("The timeout is %g seconds by default and %g at most.",
		s.Timeout.Seconds(), s.MaxTimeout.Seconds())
	if s.MaxWait == 0 {
		return text
	}
	return text + fmt.Sprintf(" A call that takes over %g seconds returns a process id and runs on.",
		s.MaxWait.Seconds())
}

// describeLayout tells a model where things are. It leaves out the host's paths,
// which are of no use inside and none of a model provider's business.
func describeLayout(info core.Info) string {
	text := fmt.Sprintf(" The working directory is %s, unless the image names another.", wire.DefaultWorkdir)
	if info.Workdir != "" {
		text = fmt.Sprintf(" The working directory is %s.", escape(info.Workdir))
	}
	if info.RepoDir != "" {
		text += " It holds a copy of the user's repository checkout, without what git ignores. " +
			"Edits stay in the sandbox, and show_changes shows them as a patch."
	}
	if len(info.Mounts) == 0 {
		return text
	}
	mounts := make([]string, len(info.Mounts))
	for i, m := range info.Mounts {
		access := " (read-only)"
		if m.Writable {
			access = " (writable: changes reach the user's real files)"
		}
		mounts[i] = escape(m.Target) + access
	}
	return text + " Mounted from the user's machine: " + strings.Join(mounts, ", ") + "."
}

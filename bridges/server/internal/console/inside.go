package console

import (
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// The calls in this file look inside a sandbox, which counts as a use of it. So the page makes
// them only when its user asks.

const (
	// maxText is how much of a command's output, or of a patch, the page gets.
	maxText = 256 << 10
	// maxChanges is how many changed paths it gets.
	maxChanges = 1000
)

// whileRunning returns a call that refuses a stopped sandbox, where look would wake it.
func whileRunning(look func(request, Sandbox, *core.Sandbox) (any, error)) func(request) (any, error) {
	return func(r request) (any, error) {
		sandbox, sb, err := r.view.Find(r.Context(), r.PathValue("id"))
		if err != nil {
			return nil, err
		}
		if sandbox.State == core.Stopped {
			return nil, fault.Stopped.Errorf("The sandbox is stopped. Start it to look inside.")
		}
		return look(r, sandbox, sb)
	}
}

// readOutput returns the end of each of a command's streams.
func readOutput(r request, _ Sandbox, sb *core.Sandbox) (any, error) {
	p, err := sb.Commands.Get(r.Context(), r.PathValue("process"))
	if errors.Is(err, core.ErrNotFound) {
		return nil, fault.NotFound.Errorf("The sandbox no longer has this output.")
	}
	if err != nil {
		return nil, err
	}
	output, err := p.Output(r.Context(), 0)
	if err != nil {
		return nil, err
	}
	end := func(text string) string { return text[max(0, len(text)-maxText):] }
	isCut := output.Missed > 0 || max(len(output.Stdout), len(output.Stderr)) > maxText
	return map[string]any{"stdout": end(output.Stdout), "stderr": end(output.Stderr), "cut": isCut}, nil
}

// listChanges returns the paths that have changed, and the patch of a checkout.
func listChanges(r request, sandbox Sandbox, sb *core.Sandbox) (any, error) {
	changes, err := sb.Diff(r.Context())
	if err != nil {
		return nil, err
	}
	var patch boundedText
	if sandbox.RepoDir != "" {
		err := sb.Patch(r.Context(), &patch, core.PatchOptions{NoBinary: true})
		if err != nil && !patch.isFull {
			return nil, err
		}
	}
	return map[string]any{
		"changes": changes[:min(len(changes), maxChanges)], "patch": patch.text.String(),
		"cut": patch.isFull || len(changes) > maxChanges,
	}, nil
}

// A boundedText keeps the first maxText bytes, and then fails.
type boundedText struct {
	text   strings.Builder
	isFull bool
}

func (b *boundedText) Write(data []byte) (int, error) {
	n, _ := b.text.Write(data[:min(len(data), maxText-b.text.Len())]) // A Builder never fails.
	if b.isFull = n < len(data); b.isFull {
		return n, io.ErrShortWrite
	}
	return n, nil
}

// listPorts returns the TCP ports on which something listens.
func listPorts(r request, _ Sandbox, sb *core.Sandbox) (any, error) {
	// File calls do not reach /proc. If the kernel has no IPv6, cat still prints the first table.
	readTables := core.Command{Args: []string{"cat", "/proc/net/tcp", "/proc/net/tcp6"}, Timeout: measureTimeout}
	res, err := sb.Commands.Run(r.Context(), readTables)
	if err != nil {
		return nil, err
	}
	if res.Stdout == "" {
		return nil, fault.Unsupported.Errorf("The image cannot list its ports, for which it needs cat.")
	}
	ports := listeningPorts(res.Stdout)
	slices.Sort(ports)
	return slices.Compact(ports), nil
}

// listeningPorts reads a table of sockets. Each line has a number, the local address, the
// remote address and the state, with ports and states in hexadecimal.
func listeningPorts(table string) []int {
	const listening = "0A"
	ports := []int{}
	for line := range strings.Lines(table) {
		fields := strings.Fields(line)
		if len(fields) < 4 || fields[3] != listening {
			continue
		}
		_, digits, _ := strings.Cut(fields[1], ":")
		if port, err := strconv.ParseUint(digits, 16, 16); err == nil {
			ports = append(ports, int(port))
		}
	}
	return ports
}

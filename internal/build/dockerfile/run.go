package dockerfile

import (
	"cmp"
	"context"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/parser"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/build/steps"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// scriptPath holds a heredoc that is a program of its own. No snapshot has that folder.
const scriptPath = "/dev/shm/tiffin-script"

// runCommand does a RUN.
func (s *scope) runCommand(ctx context.Context, i *instruction) error {
	config := s.state.Config
	args, program := s.argsOf(i)
	cmd := core.Command{Args: args, Env: s.variables(), Dir: cmp.Or(config.WorkingDir, "/"), User: config.User}
	step := steps.Step{
		Inputs:       []any{"run", wire.Convert[wire.Text](args), wire.Text(program), cmd.Env, cmd.Dir, cmd.User},
		NeedsNetwork: i.flag("network") != "none",
	}
	mounts, err := s.mountsOf(ctx, i)
	if err != nil {
		return err
	}
	step.Inputs = append(step.Inputs, step.NeedsNetwork, mounts)

	step.Apply = func(ctx context.Context, sb *core.Sandbox) error {
		if program != "" {
			if err := sb.Files.Write(ctx, scriptPath, []byte(program)); err != nil {
				return err
			}
		}
		return withMounts(ctx, sb, mounts, func() error { return s.Run(ctx, sb, cmd) })
	}
	return s.Do(ctx, &s.state, step)
}

// argsOf returns what a RUN runs, and the text that it needs at scriptPath, if any.
func (s *scope) argsOf(i *instruction) (args []string, program string) {
	if i.isJSON() {
		return i.args, ""
	}
	line := strings.Join(i.args, " ")
	if len(i.node.Heredocs) != 1 || parser.MustParseHeredoc(line) == nil {
		return s.inShell(line + heredocText(i)), ""
	}
	// The heredoc is all that there is, and so is the script itself.
	script := contentOf(i.node.Heredocs[0])
	firstLine, _, _ := strings.Cut(script, "\n")
	if interpreter, isProgram := strings.CutPrefix(firstLine, "#!"); isProgram {
		return append(strings.SplitN(strings.TrimSpace(interpreter), " ", 2), scriptPath), script
	}
	return s.inShell(script), ""
}

// heredocText returns the lines that follow an instruction, as a shell takes them.
func heredocText(i *instruction) string {
	var text strings.Builder
	for _, heredoc := range i.node.Heredocs {
		text.WriteString("\n" + unixLines(heredoc.Content) + heredoc.Name)
	}
	return text.String()
}

func contentOf(heredoc parser.Heredoc) string {
	if heredoc.Chomp {
		return unixLines(parser.ChompHeredocContent(heredoc.Content))
	}
	return unixLines(heredoc.Content)
}

// unixLines lets a Dockerfile that was saved on Windows work like any other.
func unixLines(text string) string { return strings.ReplaceAll(text, "\r\n", "\n") }

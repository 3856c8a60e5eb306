// Package dockerfile builds a Dockerfile as steps in sandboxes. BuildKit parses it and
// expands its variables, and this package gives each instruction Docker's meaning.
package dockerfile

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/parser"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/safetext"
)

// maxSize bounds a Dockerfile.
const maxSize = 4 << 20

// A syntax says what an instruction takes.
type syntax struct {
	minArgs int
	flags   []string
}

var syntaxes = map[string]syntax{
	"FROM": {1, []string{"platform"}},
	"RUN":  {1, []string{"mount", "network"}},
	"COPY": {2, []string{"from", "chown", "chmod", "link"}},
	"ADD":  {2, []string{"chown", "chmod", "link"}},

	"HEALTHCHECK": {1, []string{"interval", "timeout", "start-period", "start-interval", "retries"}},

	"ARG": {minArgs: 1}, "ENV": {minArgs: 2}, "LABEL": {minArgs: 2}, "WORKDIR": {minArgs: 1}, "USER": {minArgs: 1},
	"EXPOSE": {minArgs: 1}, "VOLUME": {minArgs: 1}, "STOPSIGNAL": {minArgs: 1}, "SHELL": {minArgs: 1},
	"ONBUILD": {minArgs: 1}, "MAINTAINER": {minArgs: 1}, "CMD": {}, "ENTRYPOINT": {},
}

// An instruction is one line of a Dockerfile, with its continuations and heredocs.
type instruction struct {
	node  *parser.Node
	name  string // in upper case
	args  []string
	flags map[string][]string
}

// flag returns the last value of a flag, or nothing.
func (i *instruction) flag(name string) string {
	if values := i.flags[name]; len(values) > 0 {
		return values[len(values)-1]
	}
	return ""
}

// isJSON reports whether the arguments were given as an array.
func (i *instruction) isJSON() bool { return i.node.Attributes["json"] }

// String returns the instruction as one short line that is safe to print.
func (i *instruction) String() string {
	return fmt.Sprintf("%.200s", safetext.Printable(strings.Join(strings.Fields(i.node.Original), " ")))
}

// failed says where an error happened. It returns nil for nil, and leaves alone an error
// of an earlier stage.
func (i *instruction) failed(err error) error {
	if _, placed := errors.AsType[*lineError](err); err == nil || placed {
		return err
	}
	return &lineError{line: i.node.StartLine, text: i.String(), err: err}
}

// A lineError is the failure of one instruction.
type lineError struct {
	line int
	text string
	err  error
}

func (e *lineError) Error() string { return fmt.Sprintf("line %d: %s: %v", e.line, e.text, e.err) }
func (e *lineError) Unwrap() error { return e.err }

// A stage is a FROM and what follows it.
type stage struct {
	index int
	name  string // in lower case, or empty
	from  *instruction
	body  []*instruction
}

// A file is a Dockerfile that has been parsed.
type file struct {
	escape rune
	args   []*instruction // those before the first FROM
	stages []*stage
}

// parse refuses all that can be found wrong without running anything.
func parse(text string) (*file, error) {
	instructions, escape, err := parseInstructions(text)
	if err != nil {
		return nil, err
	}
	f := &file{escape: escape}
	for _, i := range instructions {
		switch {
		case i.name == "FROM":
			err = f.addStage(i)
		case len(f.stages) > 0:
			last := f.stages[len(f.stages)-1]
			last.body = append(last.body, i)
		case i.name == "ARG":
			f.args = append(f.args, i)
		default:
			err = fault.Invalid.Errorf("only ARG may come before the first FROM")
		}
		if err != nil {
			return nil, i.failed(err)
		}
	}
	if len(f.stages) == 0 {
		return nil, fault.Invalid.Errorf("it has no FROM")
	}
	return f, nil
}

func (f *file) addStage(from *instruction) error {
	s := &stage{index: len(f.stages), from: from}
	switch {
	case len(from.args) == 3 && strings.EqualFold(from.args[1], "AS"):
		s.name = strings.ToLower(from.args[2])
	case len(from.args) != 1:
		return fault.Invalid.Errorf("write FROM IMAGE, or FROM IMAGE AS NAME")
	}
	f.stages = append(f.stages, s)
	return nil
}

// stageNamed returns the last of the first count stages that has a name, or nil.
func (f *file) stageNamed(name string, count int) *stage {
	for _, s := range slices.Backward(f.stages[:count]) {
		if s.name != "" && strings.EqualFold(s.name, name) {
			return s
		}
	}
	return nil
}

func parseInstructions(text string) (_ []*instruction, escape rune, _ error) {
	result, err := parser.Parse(strings.NewReader(text))
	if placed, ok := errors.AsType[*parser.ErrorLocation](err); ok && len(slices.Concat(placed.Locations...)) > 0 {
		line := max(slices.Concat(placed.Locations...)[0].Start.Line, 1)
		return nil, 0, fault.Invalid.Errorf("line %d: %s", line, safetext.Printable(err.Error()))
	}
	if err != nil {
		return nil, 0, fault.Invalid.Errorf("%s", safetext.Printable(err.Error()))
	}
	var instructions []*instruction
	for _, node := range result.AST.Children {
		i := &instruction{node: node, name: strings.ToUpper(node.Value), flags: make(map[string][]string)}
		for arg := node.Next; arg != nil; arg = arg.Next {
			i.args = append(i.args, arg.Value)
		}
		for _, flag := range node.Flags {
			name, value, _ := strings.Cut(strings.TrimPrefix(flag, "--"), "=")
			i.flags[name] = append(i.flags[name], value)
		}
		if err := i.check(); err != nil {
			return nil, 0, i.failed(err)
		}
		instructions = append(instructions, i)
	}
	return instructions, result.EscapeToken, nil
}

func (i *instruction) check() error {
	syntax, known := syntaxes[i.name]
	if !known {
		return fault.Invalid.Errorf("there is no such instruction")
	}
	if len(i.args) < syntax.minArgs {
		return fault.Invalid.Errorf("it has too few arguments")
	}
	for _, name := range slices.Sorted(maps.Keys(i.flags)) {
		if !slices.Contains(syntax.flags, name) {
			return fault.Unsupported.Errorf("Tiffin does not support the flag %.40q: leave it out", "--"+name)
		}
	}
	for _, text := range i.flags["mount"] {
		if _, err := parseMount(text); err != nil {
			return err
		}
	}
	switch {
	case !slices.Contains([]string{"", "default", "none"}, i.flag("network")):
		return fault.Unsupported.Errorf("a step has the build's network or none: allow the hosts that it needs")
	case i.name == "SHELL" && !i.isJSON():
		return fault.Invalid.Errorf(`it takes an array, such as ["/bin/bash", "-c"]`)
	case i.name == "ADD" && slices.ContainsFunc(i.args, isRemote):
		return errRemote
	}
	return nil
}

var errRemote = fault.Unsupported.Errorf("Tiffin does not fetch what ADD names: use RUN with curl or git")

func isRemote(source string) bool {
	return strings.Contains(source, "://") || strings.HasPrefix(source, "git@")
}

package dockerfile

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"runtime"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/shell"

	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/build/steps"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/safetext"
)

// defaultPath is what Docker gives an image that has no PATH.
const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// A Request says what to build.
type Request struct {
	// Dir is the context, whose files COPY and ADD name.
	Dir string
	// File is the path of the Dockerfile. The default is the one in Dir. Text, if not
	// empty, is its text instead.
	File, Text string
	// Target is the stage to build. The default is the last.
	Target string
	// Args are the values of ARG instructions.
	Args map[string]string
}

// A build is one run of a Dockerfile.
type build struct {
	*steps.Builder
	request Request
	file    *file
	context *buildContext
	lexer   *shell.Lex
	globals map[string]string // the values of the ARGs before the first FROM
	built   map[*stage]steps.State
}

// Build runs the stages that a request's target needs, and returns its state.
func Build(ctx context.Context, builder *steps.Builder, request Request) (steps.State, error) {
	files, err := openContext(request)
	if err != nil {
		return steps.State{}, err
	}
	defer files.root.Close()
	text, err := files.dockerfile(request)
	if err != nil {
		return steps.State{}, err
	}
	b := &build{Builder: builder, request: request, context: files, built: make(map[*stage]steps.State)}
	state, err := b.run(ctx, text)
	if err != nil {
		return state, fmt.Errorf("%s: %w", cmp.Or(request.File, defaultName), err)
	}
	return state, nil
}

func (b *build) run(ctx context.Context, text string) (_ steps.State, err error) {
	if b.file, err = parse(text); err != nil {
		return steps.State{}, err
	}
	b.lexer = shell.NewLex(b.file.escape)
	b.globals = make(map[string]string)
	for _, side := range []string{"BUILD", "TARGET"} {
		b.globals[side+"OS"], b.globals[side+"ARCH"], b.globals[side+"VARIANT"] = "linux", runtime.GOARCH, ""
		b.globals[side+"PLATFORM"] = "linux/" + runtime.GOARCH
	}
	for _, i := range b.file.args {
		if err := b.outsideStages().declare(i); err != nil {
			return steps.State{}, i.failed(err)
		}
	}

	target := b.file.stages[len(b.file.stages)-1]
	if b.request.Target != "" {
		if target = b.file.stageNamed(b.request.Target, len(b.file.stages)); target == nil {
			return steps.State{}, fault.Invalid.Errorf("it has no stage %.80q", b.request.Target)
		}
	}
	return b.stateOf(ctx, target)
}

// outsideStages returns the scope of FROM, and of the ARGs before the first.
func (b *build) outsideStages() *scope { return &scope{build: b, args: b.globals} }

// stateOf returns what a stage leaves, and builds it if it has not yet.
func (b *build) stateOf(ctx context.Context, st *stage) (steps.State, error) {
	if state, done := b.built[st]; done {
		return state, nil
	}
	s := &scope{build: b, stage: st, args: make(map[string]string)}
	triggers, err := s.start(ctx)
	if err != nil {
		return steps.State{}, st.from.failed(err)
	}
	for _, i := range append(triggers, st.body...) {
		b.announce(i)
		if err := s.execute(ctx, i); err != nil {
			return steps.State{}, i.failed(err)
		}
	}
	b.built[st] = s.state
	return s.state, nil
}

func (b *build) announce(i *instruction) { b.Log(fmt.Sprintf("line %d: %s", i.node.StartLine, i)) }

// A scope is a stage that is being built.
type scope struct {
	*build
	stage *stage
	state steps.State
	args  map[string]string
	// hasOwnCmd says that the stage has had a CMD, which an ENTRYPOINT then leaves.
	hasOwnCmd bool
}

// start does the stage's FROM, and returns the image's ONBUILD instructions.
func (s *scope) start(ctx context.Context) ([]*instruction, error) {
	from := s.stage.from
	words, err := s.outsideStages().expandAll([]string{from.args[0], from.flag("platform")})
	if err != nil {
		return nil, err
	}
	image, platform := words[0], words[1]
	if own := "linux/" + runtime.GOARCH; platform != "" && !strings.HasPrefix(platform+"/", own+"/") {
		return nil, fault.Unsupported.Errorf("Tiffin builds only for this machine's platform, %s", own)
	}
	switch earlier := s.file.stageNamed(image, s.stage.index); {
	case earlier != nil:
		s.state, err = s.stateOf(ctx, earlier)
		s.announce(from)
	case image == "":
		err = fault.Invalid.Errorf("the image's name is empty: give its ARG a value")
	case image == "scratch":
		s.announce(from)
		s.state, err = s.FromScratch(ctx)
	default:
		s.announce(from)
		s.state, err = s.fromImage(ctx, image)
	}
	if err != nil {
		return nil, err
	}
	if _, hasPath := s.state.Env()["PATH"]; !hasPath {
		s.state.SetEnv("PATH", defaultPath)
	}

	var triggers []*instruction
	for _, text := range s.state.Config.OnBuild {
		parsed, _, err := parseInstructions(text)
		if err != nil {
			// The error is not wrapped, since its line is not one of this file.
			return nil, fault.Invalid.Errorf("the image's ONBUILD: %s", err.Error())
		}
		for _, i := range parsed {
			i.node.StartLine = from.node.StartLine
		}
		triggers = append(triggers, parsed...)
	}
	s.state.Config.OnBuild = nil
	return triggers, nil
}

// fromImage is steps.Builder.From for a name in a Dockerfile. That may be a stranger's,
// so it cannot name this machine's folders as "dir:PATH" does.
func (b *build) fromImage(ctx context.Context, image string) (steps.State, error) {
	if ref := driver.ParseImage(image); ref.IsOnHost() && ref.Kind != driver.HostImage {
		onHost := fault.Permission.Errorf("a Dockerfile cannot name a path of this machine as an image")
		return steps.State{}, fault.WithHint(onHost, "name it with `tiffin image load`, or take a snapshot of it")
	}
	return b.From(ctx, image)
}

// variables returns what an instruction can refer to. An ENV hides an ARG.
func (s *scope) variables() map[string]string {
	variables := maps.Clone(s.args)
	maps.Copy(variables, s.state.Env())
	return variables
}

func (s *scope) environment() shell.EnvGetter {
	var entries []string
	for name, value := range s.variables() {
		entries = append(entries, name+"="+value)
	}
	return shell.EnvsFromSlice(entries)
}

// expandAll replaces the variables and the quotes in words.
func (s *scope) expandAll(words []string) ([]string, error) {
	environment := s.environment()
	expanded := make([]string, len(words))
	for i, word := range words {
		var err error
		if expanded[i], _, err = s.lexer.ProcessWord(word, environment); err != nil {
			return nil, fault.Invalid.Errorf("%s", safetext.Printable(err.Error()))
		}
	}
	return expanded, nil
}

// declare does an ARG.
func (s *scope) declare(i *instruction) error {
	for _, arg := range i.args {
		name, fallback, hasFallback := strings.Cut(arg, "=")
		value, isSet := s.request.Args[name]
		if !isSet && hasFallback {
			expanded, err := s.expandAll([]string{fallback})
			if err != nil {
				return err
			}
			value, isSet = expanded[0], true
		}
		if !isSet {
			value, isSet = s.globals[name]
		}
		if isSet {
			s.args[name] = value
		}
	}
	return nil
}

func (s *scope) execute(ctx context.Context, i *instruction) error {
	switch i.name {
	case "ARG":
		return s.declare(i)
	case "RUN":
		return s.runCommand(ctx, i)
	case "COPY", "ADD":
		return s.copyFiles(ctx, i)
	case "WORKDIR":
		dir, err := s.expandAll(i.args)
		if err != nil {
			return err
		}
		config := &s.state.Config
		config.WorkingDir = path.Clean(s.state.Abs(dir[0]))
		return s.Do(ctx, &s.state, steps.Mkdir(config.WorkingDir, config.User))
	}
	return s.configure(i)
}

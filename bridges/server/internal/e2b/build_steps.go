package e2b

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/fleet"
	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/build/steps"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/safetext"
)

// baseImage is what the SDKs call the image of the template "base".
const baseImage = "e2bdev/base"

// A recipe says how to build a template.
type recipe struct {
	Image    string       `json:"fromImage"`
	Template string       `json:"fromTemplate"`
	Force    bool         `json:"force"`
	Steps    []recipeStep `json:"steps"`
	Start    string       `json:"startCmd"`
	Ready    string       `json:"readyCmd"`
}

type recipeStep struct {
	Type  string   `json:"type"`
	Args  []string `json:"args"`
	Force bool     `json:"force"`
	Hash  string   `json:"filesHash"`
}

// arg returns an argument, or nothing if the step has fewer.
func (s recipeStep) arg(i int) string {
	if i < len(s.Args) {
		return s.Args[i]
	}
	return ""
}

// A buildRun is a build that has started.
type buildRun struct {
	handler *Handler
	tenant  *fleet.Tenant
	own     *builds
	build   *build
	recipe  recipe

	builder *steps.Builder
	state   steps.State
	step    string // as a failure names it
}

func (r *buildRun) log(line string) {
	r.own.mu.Lock()
	defer r.own.mu.Unlock()
	if len(r.build.log) == maxLogLines-1 {
		line = "The rest of the log is left out."
	}
	if len(r.build.log) < maxLogLines {
		entry := logEntry{Time: time.Now(), Level: "info", Message: fmt.Sprintf("%.500s", line)}
		r.build.log = append(r.build.log, entry)
	}
}

func (r *buildRun) finish(err error) {
	r.own.mu.Lock()
	defer r.own.mu.Unlock()
	r.build.status, r.build.changedAt = ready, time.Now()
	if err != nil {
		r.build.status, r.build.reason = failed, &buildFailure{Message: err.Error(), Step: r.step}
	}
	r.own.tidy()
}

func (r *buildRun) do(ctx context.Context) error {
	request := r.build.request
	opts := fleet.BuildOptions{
		Network: core.Network{Public: r.handler.opts.PublicNetwork},
		Limits:  core.Limits{CPUs: float64(request.CPUs), Memory: int64(request.MemoryMB) << 20},
		Log:     r.log,
	}
	return r.tenant.Build(ctx, opts, func(builder *steps.Builder) error {
		r.builder, builder.NoCache = builder, r.recipe.Force
		if err := r.begin(ctx); err != nil {
			return err
		}
		for i, step := range r.recipe.Steps {
			r.step = strconv.Itoa(i + 1)
			text := safetext.Printable(step.Type + " " + strings.Join(step.Args, " "))
			r.log(fmt.Sprintf("[%s/%d] %s", r.step, len(r.recipe.Steps), text))
			builder.NoCache = builder.NoCache || step.Force
			if err := r.doStep(ctx, step); err != nil {
				return err
			}
		}
		r.step = "finalize"
		r.label()
		if err := r.tryStart(ctx); err != nil {
			return err
		}
		return saveVersions(ctx, r.tenant, builder, r.state, r.build.tags)
	})
}

// begin finds the base, and gives it what the SDKs expect of any template.
func (r *buildRun) begin(ctx context.Context) error {
	image, template := r.recipe.Image, r.recipe.Template
	if image == baseImage || image == baseImage+":latest" {
		template = builtinTemplates[0]
	}
	r.log("FROM " + safetext.Printable(cmp.Or(template, image)))
	var err error
	if template != "" || image == "" {
		if image, _, err = r.handler.imageOf(ctx, r.tenant, template); err != nil {
			return err
		}
	}
	if r.state, err = r.builder.From(ctx, image); err != nil {
		return err
	}
	config := &r.state.Config
	if config.Labels[formatLabel] != "" {
		return nil
	}
	config.User, config.WorkingDir = defaultUser, ""
	return r.builder.Do(ctx, &r.state, steps.Step{Inputs: []any{"e2b base"}, Apply: prepareForSDKs})
}

func (r *buildRun) doStep(ctx context.Context, step recipeStep) error {
	config := &r.state.Config
	switch step.Type {
	case "ENV", "ARG":
		env := r.state.Env()
		for i := 0; i+1 < len(step.Args); i += 2 {
			r.state.SetEnv(step.Args[i], os.Expand(step.Args[i+1], func(name string) string { return env[name] }))
		}
		return nil
	case "USER":
		config.User = step.arg(0)
		add := func(ctx context.Context, sb *core.Sandbox) error { return addUser(ctx, sb, config.User) }
		return r.builder.Do(ctx, &r.state, steps.Step{Inputs: []any{"e2b user", config.User}, Apply: add})
	case "WORKDIR":
		config.WorkingDir = path.Clean(r.state.Abs(step.arg(0)))
		return r.builder.Do(ctx, &r.state, steps.Mkdir(config.WorkingDir, config.User))
	case "RUN":
		return r.runScript(ctx, step.arg(0), cmp.Or(step.arg(1), config.User))
	case "COPY":
		return r.copyUpload(ctx, step)
	}
	return fault.Unsupported.Errorf("Tiffin does not support steps of type %.40q", step.Type)
}

// command returns what runs a script as a user, in the working directory or else at home.
func (r *buildRun) command(ctx context.Context, sb *core.Sandbox, script, user string) (core.Command, error) {
	a, err := findActor(ctx, sb, user)
	if errors.Is(err, errUnknownUser) {
		// These are the words that E2B's clients know.
		err = fault.Invalid.Errorf("command failed: unauthenticated: invalid username: '%.40s'", user)
	}
	if err != nil {
		return core.Command{}, err
	}
	dir := cmp.Or(r.state.Config.WorkingDir, a.home)
	return core.Command{Args: inLoginShell(script), Env: r.state.Env(), User: user, Dir: dir}, nil
}

func (r *buildRun) runScript(ctx context.Context, script, user string) error {
	run := func(ctx context.Context, sb *core.Sandbox) error {
		cmd, err := r.command(ctx, sb, script, user)
		if err == nil {
			err = r.builder.Run(ctx, sb, cmd)
		}
		if err != nil {
			return fmt.Errorf("failed to run command '%.500s': %w", script, err)
		}
		return nil
	}
	inputs := []any{"e2b run", script, user, r.state.Config.WorkingDir, r.state.Env()}
	return r.builder.Do(ctx, &r.state, steps.Step{Inputs: inputs, NeedsNetwork: true, Apply: run})
}

func (r *buildRun) copyUpload(ctx context.Context, step recipeStep) error {
	config := r.state.Config
	apply := func(ctx context.Context, sb *core.Sandbox) error {
		a, err := findActor(ctx, sb, config.User)
		if err != nil {
			return err
		}
		from := steps.State{Config: core.ImageConfig{WorkingDir: cmp.Or(config.WorkingDir, a.home)}}
		return steps.Copy{
			Trees: []steps.Tree{r.own.uploadedTree(ctx, step.Hash, step.arg(0))},
			Dest:  from.Abs(step.arg(1)), Owner: cmp.Or(step.arg(2), config.User), Mode: step.arg(3),
		}.To(ctx, sb)
	}
	inputs := []any{"e2b copy", step.Args, step.Hash, config.User, config.WorkingDir}
	return r.builder.Do(ctx, &r.state, steps.Step{Inputs: inputs, Apply: apply})
}

// label notes in the image all that its sandboxes need of the template.
func (r *buildRun) label() {
	labels := make(map[string]string)
	maps.Copy(labels, r.state.Config.Labels)
	labels[formatLabel], labels[nameLabel], labels[buildLabel] = templateFormat, r.build.name, r.build.id
	labels[cpusLabel], labels[memoryLabel] = fmt.Sprint(r.build.request.CPUs), fmt.Sprint(r.build.request.MemoryMB)
	if r.recipe.Start != "" || r.recipe.Ready != "" { // Otherwise those of the base template stay.
		labels[startLabel], labels[readyLabel] = r.recipe.Start, r.recipe.Ready
	}
	r.state.Config.Labels = labels
}

// tryStart checks that a sandbox of the template gets ready.
func (r *buildRun) tryStart(ctx context.Context) error {
	config := r.state.Config
	if config.Labels[readyLabel] == "" {
		return nil
	}
	r.log("Waiting for the template to be ready")
	return r.builder.Try(ctx, r.state, func(sb *core.Sandbox) error {
		cmd, err := r.command(ctx, sb, config.Labels[startLabel], config.User)
		if err != nil {
			return err
		}
		start, err := sb.Commands.Start(ctx, cmd)
		if err != nil {
			return err
		}
		cmd.Args = inLoginShell(config.Labels[readyLabel])
		return awaitReady(ctx, sb, cmd, start)
	})
}

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"
	"github.com/spf13/pflag"

	"github.com/tiffin-sandbox/tiffin/agents/review"
	"github.com/tiffin-sandbox/tiffin/core"
)

const usage = `Usage: tiffin-review [flags] [REPO]
       tiffin-review post [flags] REPORT

Reviews a change to the git checkout REPO (default .) in sandboxes.
Exits with 0 to merge, 1 to block, and 2 when it could not tell.
"post" puts a saved report on a pull request: see tiffin-review post --help.

Flags:
`

// settings are what the command line says.
type settings struct {
	review.Options
	model modelFlags

	backend, patchFile, fixOutput string
	format                        review.Format
	outputs                       []output
	verbose                       bool
}

type output struct {
	format review.Format
	file   string
}

func (s *settings) flags() *pflag.FlagSet {
	f := pflag.NewFlagSet("tiffin-review", pflag.ContinueOnError)
	f.SortFlags, f.Usage = false, func() {}
	f.SetOutput(io.Discard)

	f.Func("base", "compare with `REV`, from where the head left it (default main or master)", named(&s.Base))
	f.Func("head", "review `REV` (default HEAD)", named(&s.Head))
	f.BoolVar(&s.Uncommitted, "uncommitted", false, "review the files as they are on the disk, by default against HEAD")
	f.Func("patch", "review `FILE` (- for standard input) applied to the head, by default against that",
		named(&s.patchFile))

	f.StringArrayVar(&s.Commands.Setup, "setup", nil,
		"install dependencies with `SCRIPT`, in place of what is detected (repeatable; '' for none)")
	f.StringArrayVar(&s.Commands.Build, "build", nil, "likewise, build with `SCRIPT`")
	f.StringArrayVar(&s.Commands.Lint, "lint", nil, "likewise, lint with `SCRIPT`")
	f.StringArrayVar(&s.Commands.Test, "test", nil, "likewise, test with `SCRIPT`")
	f.Func("reruns", "run newly failing tests up to `N` more times, to find flaky ones (default 2)", orNone(&s.Reruns))
	f.Func("mutations", "put `N` faults in the changed lines, to see if the tests notice (default 5)",
		orNone(&s.Mutations))
	f.Func("mutation-time", "stop the mutations after `DURATION` (default 2m)", duration(&s.MutationTime))
	f.Func("timeout", "end the review after `DURATION` (default 1h)", duration(&s.Timeout))
	f.Func("command-timeout", "end each command after `DURATION` (default 15m)", duration(&s.CommandTimeout))

	f.StringVar(&s.backend, "backend", "", "`NAME` of the backend (default $TIFFIN_BACKEND, then the first that works)")
	f.StringVar(&s.Sandbox.Image, "image", "",
		"run in `IMAGE` (default: the host's toolchains, or the language's official image)")
	f.Func("user", "run every command as `USER` (default: root sets up, and an ordinary user does the rest)",
		named(&s.Sandbox.User))
	f.FuncP("env", "e", "set a variable as `NAME=VALUE`, or pass the host's NAME on (repeatable)", s.addEnv)
	f.Func("memory", "limit each sandbox's memory to `SIZE` (default 2G)", s.setMemory)
	f.StringSliceVar(&s.Sandbox.Network.Allow, "allow", nil, "let set-up reach `HOST[:PORT]` too (repeatable)")
	f.BoolVar(&s.NoRegistries, "no-registries", false, "keep set-up from the public package registries")
	f.Func("secret", "let set-up use, and not see, the variable in `NAME@HOST` (repeatable)", s.addSecret)

	f.StringVar(&s.model.name, "model", "",
		"investigate with the model `PROVIDER:NAME`, such as anthropic:claude-opus-5-5")
	f.StringVar(&s.model.provider, "provider", "", "the model's `PROVIDER`, if --model has none (default openai)")
	f.StringVar(&s.model.url, "model-url", "", "the API's `URL`, such as http://localhost:8080/v1")
	f.StringVar(&s.Description, "description", "", "tell the model what the change is for, in `TEXT`")
	f.Func("max-steps", "stop the model after `N` replies (default 40)", positive(&s.Budget.Steps))
	f.Func("max-tokens", "stop the model after `N` tokens (default 2000000)", positive(&s.Budget.Tokens))
	f.Func("max-time", "stop the model after `DURATION` (default 20m)", duration(&s.Budget.Time))
	f.BoolVar(&s.Fix, "fix", false, "have the model write a patch for what blocks the change")
	f.Func("fix-output", "save the patch as `FILE` (default: a temporary file)", named(&s.fixOutput))

	s.format = review.Text
	f.Func("format", "print the report as `FORMAT`: text, markdown, json, sarif or rdjson (default text)", s.setFormat)
	f.Func("output", "also save the report, as `FORMAT=FILE` (repeatable)", s.addOutput)
	f.BoolVarP(&s.verbose, "verbose", "v", false, "log each step, even with no terminal")
	return f
}

// finish checks the flags together, and gets what they name.
func (s *settings) finish(ctx context.Context, args []string, stdin io.Reader) (err error) {
	switch {
	case len(args) > 1:
		return fmt.Errorf("unexpected argument %q", args[1])
	case s.Fix && s.model.name == "":
		return errors.New("--fix needs --model")
	case s.fixOutput != "" && !s.Fix:
		return errors.New("--fix-output needs --fix")
	case s.Uncommitted && (s.patchFile != "" || s.Head != ""):
		return errors.New("--uncommitted takes the place of --head and --patch: leave out one")
	case len(args) == 1:
		s.Repo = args[0]
	}
	if err := errors.Join(s.Sandbox.Validate(), checkWritable(s.fixOutput)); err != nil {
		return err
	}
	switch s.patchFile {
	case "":
	case "-":
		s.Patch, err = io.ReadAll(stdin)
	default:
		s.Patch, err = os.ReadFile(s.patchFile)
	}
	if err != nil {
		return fmt.Errorf("--patch: %w", err)
	}
	s.Model, err = s.model.open(ctx, s.Sandbox.Env)
	return err
}

// named refuses an empty value, which is mostly a variable that a CI job did not set.
func named(target *string) func(string) error {
	return func(text string) error {
		if *target = text; text == "" {
			return errors.New("it is empty")
		}
		return nil
	}
}

func positive(target *int) func(string) error {
	return func(text string) (err error) {
		if *target, err = strconv.Atoi(text); err != nil || *target <= 0 {
			return errors.New("give a whole number above zero")
		}
		return nil
	}
}

// orNone is positive, but takes 0 too, which review.Options spell as -1.
func orNone(target *int) func(string) error {
	return func(text string) error {
		if text == "0" {
			*target = -1
			return nil
		}
		return positive(target)(text)
	}
}

func duration(target *time.Duration) func(string) error {
	return func(text string) (err error) {
		if *target, err = time.ParseDuration(text); err != nil || *target <= 0 {
			return errors.New("give a duration such as 90s or 15m")
		}
		return nil
	}
}

func (s *settings) setFormat(text string) error {
	s.format = review.Format(text)
	return checkFormat(s.format)
}

func (s *settings) setMemory(text string) (err error) {
	if s.Sandbox.Limits.Memory, err = units.RAMInBytes(text); err != nil || s.Sandbox.Limits.Memory <= 0 {
		return errors.New("give a size such as 8G")
	}
	return nil
}

func (s *settings) addEnv(text string) error {
	name, value, found := strings.Cut(text, "=")
	if !found {
		value, found = os.LookupEnv(name)
	}
	if name == "" || !found {
		return errors.New("give NAME=VALUE, or the NAME of a variable that is set")
	}
	if s.Sandbox.Env == nil {
		s.Sandbox.Env = make(map[string]string)
	}
	s.Sandbox.Env[name] = value
	return nil
}

func (s *settings) addSecret(text string) error {
	name, hosts, found := strings.Cut(text, "@")
	if !found {
		return errors.New("give NAME@HOST")
	}
	s.Sandbox.Secrets = append(s.Sandbox.Secrets, core.Secret{Name: name, Hosts: strings.Split(hosts, ",")})
	return nil
}

func (s *settings) addOutput(text string) error {
	format, file, _ := strings.Cut(text, "=")
	if file == "" {
		return errors.New("give FORMAT=FILE, such as sarif=review.sarif")
	}
	s.outputs = append(s.outputs, output{review.Format(format), file})
	return errors.Join(checkFormat(review.Format(format)), checkWritable(file))
}

func checkFormat(format review.Format) error { return new(review.Report).Write(io.Discard, format) }

// checkWritable finds a mistyped path before the review, and not after it.
func checkWritable(file string) error {
	if info, err := os.Stat(filepath.Dir(file)); err != nil || !info.IsDir() {
		return fmt.Errorf("there is no folder %s", filepath.Dir(file))
	}
	if info, err := os.Stat(file); err == nil && info.IsDir() {
		return fmt.Errorf("%s is a folder", file)
	}
	return nil
}

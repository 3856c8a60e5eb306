package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tiffin-sandbox/tiffin/cmd/tiffin/internal/agent"
	"github.com/tiffin-sandbox/tiffin/core"
)

// agentFlags are those of `tiffin agent`.
type agentFlags struct {
	sandboxFlags
	attach       attachFlags
	apply, fresh bool
}

func (a *app) agentCommand() *cobra.Command {
	var (
		flags  agentFlags
		prompt string
		extra  []string
	)
	cmd := &cobra.Command{
		Use:   "agent NAME [flags] [PROMPT] [-- ARG...]",
		Short: "Run claude, codex or gemini in this checkout's own sandbox",
		Long: `Run your installed coding CLI (claude, codex or gemini) in a sandbox that has a copy
of this checkout with its history, and your toolchains. It can reach only its API,
and never sees the key. With no PROMPT it is interactive. Each ARG goes to the CLI.

Afterwards Tiffin shows what has changed, and offers to apply it. The next run in
this checkout returns to the same sandbox.`,
		Example: `  tiffin agent claude
  tiffin agent codex --allow @registries --apply 'Upgrade pytest, and fix what breaks'`,
		Annotations: map[string]string{passesExitCode: ""},
		Args: func(cmd *cobra.Command, args []string) error {
			if dash := cmd.Flags().ArgsLenAtDash(); dash >= 0 {
				args, extra = args[:dash], args[dash:]
			}
			switch {
			case len(args) == 0:
				return errors.New("NAME is missing")
			case len(args) > 2:
				return fmt.Errorf("unexpected argument %q: put the prompt in quotes", args[2])
			case len(args) == 2:
				prompt = args[1]
			}
			return flags.badSecret
		},
		RunE: a.action(func(ctx context.Context, args []string) error {
			found, err := agent.Find(args[0])
			if err != nil {
				return err
			}
			return a.withClient(ctx, func(client *core.Client) error {
				return a.runAgent(ctx, client, found, &flags, prompt, extra)
			})
		}),
	}
	flags.register(cmd.Flags())
	flags.attach.registerTimeout(cmd.Flags())
	cmd.Flags().BoolVar(&flags.apply, "apply", false, "apply the work afterwards without asking")
	cmd.Flags().BoolVar(&flags.fresh, "fresh", false, "start again from the checkout as it is now, in a new sandbox")
	return cmd
}

func (a *app) runAgent(
	ctx context.Context, client *core.Client, cli *agent.Agent, flags *agentFlags, prompt string, extra []string,
) error {
	spec, err := a.agentSpec(client, cli, flags)
	if err != nil {
		return err
	}
	sb, err := a.agentSandbox(ctx, client, spec, flags.fresh)
	if err != nil {
		return err
	}
	defer a.stopIfUnused(context.WithoutCancel(ctx), sb)
	cmd, err := cli.Command(ctx, sb, prompt, extra)
	if err != nil {
		return err
	}
	maps.Copy(cmd.Env, flags.env) // A sandbox from an earlier run does not have them.

	flags.attach.Input, flags.attach.Terminal = prompt == "", prompt == "" && a.Interactive()
	outcome := a.attach(ctx, sb, cmd, flags.attach)
	return cmp.Or(outcome, a.offerWork(ctx, sb, spec, flags.apply && outcome == nil))
}

// agentSpec returns the sandbox of an agent. What the flags leave open is for this checkout.
func (a *app) agentSpec(client *core.Client, cli *agent.Agent, flags *agentFlags) (core.Spec, error) {
	spec := a.specWithCopies(&flags.sandboxFlags)
	if spec.Image == "" && spec.Setup == "" {
		if err := cli.CheckInstalled(); err != nil {
			return spec, err
		}
	}
	dir, err := filepath.Abs(cmp.Or(spec.Repo, "."))
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return spec, fmt.Errorf("--repo: %w", err)
	}
	top := findCheckout(dir)
	switch {
	case spec.Repo == "" && top == "":
		return spec, errors.New("this folder is not in a git checkout: go to one, or name a folder with --repo")
	case spec.Repo == "":
		dir = top
	}
	spec.Repo = dir
	if !flags.own.Changed("history") && dir == top {
		spec.History = core.AllHistory
	}
	if !flags.own.Changed("toolchains") {
		spec.Toolchains = spec.Image == "" && client.Capabilities().HostImage
	}
	spec.Name = cmp.Or(spec.Name, cli.SandboxName(dir))
	return cli.Spec(spec), nil
}

// findCheckout returns the top of the work tree that holds a folder, or "".
func findCheckout(dir string) string {
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			return dir
		}
	}
	return ""
}

// agentSandbox returns to the sandbox of an earlier run, or creates one.
func (a *app) agentSandbox(ctx context.Context, client *core.Client, spec core.Spec, fresh bool) (*core.Sandbox, error) {
	sb, err := client.Connect(ctx, spec.Name)
	if errors.Is(err, core.ErrNotFound) || errors.Is(err, core.ErrLost) {
		return agent.Create(ctx, client, spec)
	}
	if err != nil {
		return nil, err
	}
	if fresh {
		if err := a.discard(ctx, sb, spec); err != nil {
			return nil, err
		}
		return agent.Create(ctx, client, spec)
	}
	info, err := sb.Info(ctx)
	if err != nil {
		return nil, err
	}
	if cmp.Or(info.RepoSource, spec.Repo) != spec.Repo {
		return nil, fmt.Errorf("sandbox %s is for %s: give another --name", spec.Name, info.RepoSource)
	}
	if err := conform(ctx, sb, spec); err != nil {
		return nil, fmt.Errorf("%w, or --fresh", err)
	}
	a.notice("returning to sandbox %s, which copied the checkout %s ago (--fresh copies it again)",
		spec.Name, formatSpan(time.Since(info.CreatedAt)))
	return sb, nil
}

// discard kills the sandbox of an earlier run, unless it has work that is not yet home.
func (a *app) discard(ctx context.Context, sb *core.Sandbox, spec core.Spec) error {
	work, err := sb.Apply(ctx, core.ApplyOptions{Dir: spec.Repo, DryRun: true})
	if err != nil {
		return err
	}
	if !isEmpty(work) {
		a.stopIfUnused(ctx, sb)
		return fmt.Errorf("sandbox %s has work that is not in the checkout: "+
			"`tiffin apply %[1]s` brings it home, and `tiffin kill %[1]s` drops it", spec.Name)
	}
	return sb.Kill(ctx)
}

// offerWork shows what has changed in an agent's sandbox, and applies it if the user agrees.
func (a *app) offerWork(ctx context.Context, sb *core.Sandbox, spec core.Spec, agreed bool) error {
	opts := core.ApplyOptions{Dir: spec.Repo}
	if !agreed {
		work, err := sb.Apply(ctx, core.ApplyOptions{Dir: spec.Repo, DryRun: true})
		if err != nil {
			return err
		}
		if isEmpty(work) {
			a.notice("nothing has changed that the checkout does not have")
			return nil
		}
		lines := describeApplied(work)
		for _, omission := range work.LeftOut {
			lines = append(lines, describeOmission(omission))
		}
		a.notice("the agent's work (`tiffin diff %s --patch` shows it):\n%s", spec.Name, strings.Join(lines, "\n"))
		agreed = a.Interactive() && a.Confirm(ctx, "Apply it to "+word(spec.Repo)+"?")
	}
	if !agreed {
		a.notice("`tiffin apply %s` brings it home", spec.Name)
		return nil
	}
	return a.apply(ctx, sb, opts, false)
}

// stopIfUnused stops an agent's sandbox, unless another terminal is at work in it.
func (a *app) stopIfUnused(ctx context.Context, sb *core.Sandbox) {
	processes, err := sb.Commands.List(ctx)
	if err == nil && !slices.ContainsFunc(processes, func(p core.ProcessInfo) bool { return p.Exit == nil }) {
		err = sb.Stop(ctx)
	}
	if err != nil && !errors.Is(err, core.ErrLost) {
		a.notice("%v", err) // Only a notice: it must not hide the outcome of the work.
	}
}

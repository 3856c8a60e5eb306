// Package review reviews a change to a git repository, and reports only what it has
// reproduced in a sandbox.
//
//	report, err := review.Run(ctx, client, review.Options{Repo: ".", Base: "main"})
//	err = report.Write(os.Stdout, review.Text)
//
// It sets up, builds, lints and tests both sides of the change, and tells the
// failures that are new from those that are old or flaky. It shows which changed lines
// the tests run, and which faults in them they would miss. With a model it also
// looks for faults that no test catches, runs each one's reproducer itself, and can
// write a patch. Nothing of the repository's runs on the host, and nothing is
// written to it.
package review

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/tiffin-sandbox/tiffin/agents/review/internal/config"
	"github.com/tiffin-sandbox/tiffin/agents/review/internal/coverage"
	"github.com/tiffin-sandbox/tiffin/agents/review/internal/plan"
	"github.com/tiffin-sandbox/tiffin/agents/review/internal/source"
	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/core/driver"
)

// Run reviews a change in sandboxes of client's, and leaves none behind.
//
// The Report is never nil. An error, such as a missing base, is what cut the review
// short. It is also among the Report's Doubts, so such a review never passes.
func Run(ctx context.Context, client *core.Client, opts Options) (*Report, error) {
	r := &reviewer{Options: opts, client: client, report: &Report{Version: ReportVersion}}
	err := r.complete()
	if err == nil {
		ctx, cancel := context.WithTimeoutCause(ctx, r.Timeout,
			fmt.Errorf("the review took more than %s: raise --timeout", r.Timeout))
		defer cancel()
		if err = r.review(ctx); err != nil && ctx.Err() != nil {
			err = context.Cause(ctx)
		}
	}
	if err != nil {
		r.report.Doubts = append(r.report.Doubts, Note{Text: err.Error()})
	}
	r.report.Verdict = r.report.decide()
	return r.report, err
}

// tenant keeps what reviews cache apart from what the user's other sandboxes do.
const tenant core.Tenant = "tiffin-review"

// A reviewer is the state of one review. One goroutine uses it, but for the time in which
// prepareBoth and checkBoth work on the two sides.
type reviewer struct {
	Options
	client *core.Client
	report *Report
	// progressMu keeps the calls of OnProgress apart.
	progressMu sync.Mutex

	change     *source.Change
	config     config.Config
	base, head *side
	// usesHostCaches says that the sandboxes have caches of the host's that are sure to be
	// copies, so that set-up may open them to the tests' user.
	usesHostCaches bool
	// deltas are the files that the change touches, and hunks the parts of it that matter.
	deltas []source.Delta
	hunks  []hunk
	// profile holds what the head's tests ran, by the meter.
	meter   *meter
	profile *coverage.Profile
}

func (r *reviewer) review(ctx context.Context) (err error) {
	r.progress("reading the change")
	request := source.Request{Dir: r.Repo, Base: r.Base, Head: r.Head, Uncommitted: r.Uncommitted, Patch: r.Patch}
	if r.change, err = source.Open(ctx, request); err != nil {
		return err
	}
	defer func() { err = errors.Join(cmp.Or(err, r.change.Err()), r.change.Close()) }()

	if err := r.configure(ctx); err != nil {
		return err
	}
	if err := r.describe(ctx); err != nil {
		return err
	}
	if err := r.completeSpec(); err != nil {
		return err
	}
	if r.Sandbox.Tenant == tenant {
		// The checkouts are temporary, so their cached copies would never be used again.
		defer func() { _ = r.client.RemoveCheckouts(context.WithoutCancel(ctx), tenant) }()
	}
	defer r.base.close(ctx)
	defer r.head.close(ctx)
	if err := r.check(ctx); err != nil {
		return err
	}
	if r.Model == nil || r.base.sb == nil || r.head.sb == nil {
		return nil
	}
	if err := r.investigate(ctx); err != nil {
		return err
	}
	if !r.Fix || r.report.decide() != Block || len(blockers(r.report)) == 0 {
		return nil
	}
	return r.fix(ctx)
}

// check does all of a review that needs no model.
func (r *reviewer) check(ctx context.Context) error {
	if err := r.prepareBoth(ctx); err != nil {
		return err
	}
	if r.base.sb == nil {
		r.report.Checks = checks(r.base, r.head)
		r.report.Doubts = append(r.report.Doubts, r.base.setupFailure)
		return nil
	}
	if err := r.checkBoth(ctx); err != nil {
		return err
	}
	if err := r.compare(ctx, r.head, r.report); err != nil {
		return err
	}
	return r.gatherEvidence(ctx)
}

// configure reads the base's settings. The head's would let a change choose its own checks.
//
// What counts and blocks is as the base branch has it now, or a change could choose that by starting
// from an older commit. The commands and their variables must fit the code, so they are that commit's.
func (r *reviewer) configure(ctx context.Context) error {
	name := path.Join(r.change.Dir, config.File)
	latest, err := r.change.ReadAtBaseTip(ctx, name)
	if err != nil {
		return err
	}
	if r.config, err = config.Parse(latest); err != nil {
		return fmt.Errorf("%s on the base: %w", name, err)
	}
	atStart, err := config.Parse(r.change.Base.Read(name))
	if err != nil {
		return fmt.Errorf("%s where the change left the base: %w", name, err)
	}
	r.config.Commands, r.config.Env = atStart.Commands, atStart.Env
	if r.change.Head.Read(name) != r.change.Base.Read(name) {
		r.report.note("the change edits %s, which counts only once it is merged", name)
	}
	commands := &r.config.Commands
	for setting, given := range map[*[]string][]string{
		&commands.Setup: r.Commands.Setup, &commands.Build: r.Commands.Build,
		&commands.Lint: r.Commands.Lint, &commands.Test: r.Commands.Test,
	} {
		if given != nil {
			*setting = given
		}
	}
	if r.config.Block != nil {
		r.report.BlockOn = []Trigger{}
	}
	for _, trigger := range r.config.Block {
		r.report.BlockOn = append(r.report.BlockOn, Trigger(trigger))
	}
	return nil
}

// describe fills in all that can be said of the change without running it.
func (r *reviewer) describe(ctx context.Context) (err error) {
	base, head, report := r.change.Base, r.change.Head, r.report
	report.Base, report.Head = Revision{base.Name, base.Commit}, Revision{head.Name, head.Commit}
	if r.deltas, err = base.Deltas(ctx, head.Tree); err != nil {
		return err
	}
	for _, d := range r.deltas {
		report.Files = append(report.Files, cmp.Or(d.New, d.Old))
	}
	report.TestEdits = testEdits(base.Tree, head.Tree, r.deltas)
	r.base, r.head = r.newSide("base", base.Tree, base.Commit), r.newSide("head", head.Tree, head.Commit)
	if r.hunks, err = r.findHunks(ctx); err != nil {
		return err
	}
	r.meter = r.newMeter()
	r.profile = r.meter.newProfile()

	for _, name := range slices.Compact(slices.Sorted(slices.Values(append(base.Absent(), head.Absent()...)))) {
		const advice = "is not checked out at this commit: " +
			"run `git submodule update --init --recursive`, with its whole history"
		if slices.Contains(report.Files, name) {
			report.doubt("", "the change moves the submodule %s, which %s", name, advice)
		} else {
			report.note("the submodule %s %s", name, advice)
		}
	}
	switch {
	case len(r.deltas) == 0 && !r.Uncommitted:
		return fmt.Errorf("%s changes nothing since %s: name another --base, or review --uncommitted changes",
			head.Name, base.Name)
	case len(r.deltas) == 0:
		return errors.New("there are no uncommitted changes")
	case len(r.head.plan.Of(plan.Test)) == 0:
		return fmt.Errorf("found no Go, Python, Node, Rust, Maven, Gradle or CMake tests to run: "+
			"give a command with --test, or in %s on the base", config.File)
	}
	if !slices.ContainsFunc(r.head.plan.Of(plan.Test), func(step plan.Step) bool {
		return slices.ContainsFunc(report.Files, func(name string) bool { return plan.Within(step.Dir, name) })
	}) {
		report.note("no changed file is in a folder whose tests ran")
	}
	return nil
}

// completeSpec fills in what all the review's sandboxes have in common.
func (r *reviewer) completeSpec() error {
	spec := &r.Sandbox
	if r.client.Capabilities().HostImage {
		kind := driver.ParseImage(spec.Image).Kind
		spec.Toolchains = kind == driver.DefaultImage || kind == driver.HostImage
	} else {
		spec.Image = cmp.Or(spec.Image, r.head.plan.Image())
	}
	if !r.client.Capabilities().Remote { // A server chooses the tenant itself.
		spec.Tenant = cmp.Or(spec.Tenant, tenant)
	}
	given := merged(r.config.Env, spec.Env)
	env := map[string]string{"CI": "true", "NO_COLOR": "1", "TIFFIN_SCRATCH": plan.Scratch}
	if spec.User != "" {
		env["TIFFIN_KEEP_USER"] = "1"
	}
	r.usesHostCaches = spec.Toolchains && !r.hasWritableMount() && given["GOCACHE"] == ""
	if r.usesHostCaches {
		env["TIFFIN_HOST_CACHES"] = "1"
	}
	spec.Env = merged(env, given)
	spec.Repo, spec.Workdir, spec.TTL, spec.IdleTimeout, spec.Ephemeral = "", workdir, 0, 0, true
	return spec.Validate()
}

func (r *reviewer) progress(format string, args ...any) {
	if r.OnProgress != nil {
		r.progressMu.Lock()
		defer r.progressMu.Unlock()
		r.OnProgress(oneLine(fmt.Sprintf(format, args...)))
	}
}

func (r *Report) note(format string, args ...any) {
	r.Notes = append(r.Notes, Note{Text: fmt.Sprintf(format, args...)})
}

func (r *Report) doubt(output, format string, args ...any) {
	r.Doubts = append(r.Doubts, Note{fmt.Sprintf(format, args...), strings.TrimSpace(output)})
}

// merged returns the variables of all, of which the last wins.
func merged(all ...map[string]string) map[string]string {
	env := make(map[string]string)
	for _, more := range all {
		maps.Copy(env, more)
	}
	return env
}

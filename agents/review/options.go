package review

import (
	"cmp"
	"fmt"
	"time"

	"github.com/tmc/langchaingo/llms"

	"github.com/tiffin-sandbox/tiffin/core"
)

// Options describe a review. The zero value reviews the current folder's HEAD
// against its main branch, with no model.
type Options struct {
	// Repo is a git checkout, or a folder in one, whose projects alone are then checked.
	Repo string
	// Base is the revision that the change is to be merged into. The review starts
	// where Head left it. The default is main or master, and with Uncommitted or
	// Patch it is Head.
	Base string
	// Head is the revision with the change. The default is HEAD.
	Head string
	// Uncommitted reviews the files as they are on the disk, in place of Head.
	Uncommitted bool
	// Patch, if not nil, is applied to Head first.
	Patch []byte

	// Commands replace those of the base's .tiffin-review.toml, which replace those
	// that are detected.
	Commands Commands
	// Reruns is how often tests that newly fail are run again, to tell whether they
	// are flaky. The default is 2, and a negative number means never.
	Reruns int

	// Mutations is how many faults are put in the changed lines, one at a time, to see whether
	// the tests notice. The default is 5, and a negative number means none.
	Mutations int
	// MutationTime bounds the mutations, and then afresh the search for the lines that break a
	// test of the base. The default is 2 minutes.
	MutationTime time.Duration

	// Sandbox gives the sandboxes their image, variables, limits and so on. Only
	// set-up gets its Network and Secrets. Its Repo, Workdir and lifetime are not used.
	// The default image is the host's with its toolchains, and on backends other than
	// local the official image of the repository's language. With no User, set-up runs as
	// the image's user, and if that is root all else runs as an ordinary one.
	Sandbox core.Spec
	// NoRegistries closes the public package registries to set-up.
	NoRegistries bool

	// Timeout bounds the whole review. The default is an hour.
	Timeout time.Duration
	// CommandTimeout bounds each command. The default is 15 minutes.
	CommandTimeout time.Duration

	// Model, if not nil, investigates the change. It must support tool calls.
	Model llms.Model
	// Description tells the Model what the change is for, as a pull request's text does.
	Description string
	// Budget bounds the investigation, and then afresh the fixing.
	Budget Budget
	// Fix has the Model write a patch for whatever blocks the change.
	Fix bool

	// OnProgress, if not nil, is told what the review begins to do, in one line that
	// is safe to print. Calls never overlap.
	OnProgress func(doing string)
}

// Commands are shell scripts that run in Options.Repo's copy. Each list that is not
// nil replaces all others of its kind.
type Commands struct {
	// Setup has a network. The variables that it exports hold for the others.
	Setup []string
	Build []string
	Lint  []string
	// Test must name its tests: in the output of a runner that the review knows, or
	// as JUnit XML in the folder $TIFFIN_REPORTS.
	Test []string
}

// A Budget bounds a model's work. Work that reaches it stops, and that is no error.
type Budget struct {
	// Steps counts the model's replies. The default is 40.
	Steps int
	// Tokens counts input and output. The default is 2,000,000.
	Tokens int
	// Time includes the commands that the model runs. The default is 20 minutes.
	Time time.Duration
}

// complete checks the options and fills in the defaults.
func (o *Options) complete() error {
	var problem string
	switch {
	case o.Uncommitted && (o.Patch != nil || cmp.Or(o.Head, "HEAD") != "HEAD"):
		problem = "uncommitted changes cannot be reviewed together with a head or a patch"
	case o.Fix && o.Model == nil:
		problem = "fixing needs a model"
	case min(o.Timeout, o.CommandTimeout, o.MutationTime, o.Budget.Time) < 0,
		min(o.Budget.Steps, o.Budget.Tokens) < 0:
		problem = "a timeout or a budget is negative"
	}
	if problem != "" {
		return fmt.Errorf("%w: %s", core.ErrInvalid, problem)
	}
	o.Repo = cmp.Or(o.Repo, ".")
	o.Reruns = max(cmp.Or(o.Reruns, 2), 0)
	o.Mutations = max(cmp.Or(o.Mutations, 5), 0)
	o.MutationTime = cmp.Or(o.MutationTime, 2*time.Minute)
	o.Timeout = cmp.Or(o.Timeout, time.Hour)
	o.CommandTimeout = cmp.Or(o.CommandTimeout, 15*time.Minute)
	o.Budget.Steps = cmp.Or(o.Budget.Steps, 40)
	o.Budget.Tokens = cmp.Or(o.Budget.Tokens, 2_000_000)
	o.Budget.Time = cmp.Or(o.Budget.Time, 20*time.Minute)
	return o.Sandbox.Validate()
}

package review

import "time"

// ReportVersion is that of a [Report]'s JSON. Fields may be added within a version.
const ReportVersion = 1

// A Verdict is what a review decided. It follows from what ran, never from what a
// model said.
type Verdict string

// The verdicts.
const (
	// Pass is a change whose tests ran, and in which nothing was found.
	Pass Verdict = "pass"
	// Block is a change that has one of the report's [Trigger]s.
	Block Verdict = "block"
	// Inconclusive is any other: see Report.Doubts.
	Inconclusive Verdict = "inconclusive"
)

// ExitCode returns 0 for Pass, 1 for Block, and otherwise 2.
func (v Verdict) ExitCode() int {
	switch v {
	case Pass:
		return 0
	case Block:
		return 1
	}
	return 2
}

// A Report is the outcome of a review. Its text comes from the repository and from
// the model: [Report.Write] makes that safe to show.
type Report struct {
	Version int      `json:"version"`
	Verdict Verdict  `json:"verdict"`
	Base    Revision `json:"base,omitzero"`
	Head    Revision `json:"head,omitzero"`
	// Files are those that the change touches. All paths start at the top of the repository.
	Files []string `json:"files,omitempty"`

	Checks   []Check   `json:"checks,omitempty"`
	Failures []Failure `json:"failures,omitempty"`
	// TestEdits are the tests of the base that the change alters. They do not block it.
	TestEdits []TestEdit `json:"test_edits,omitempty"`
	// Coverage is nil if no code changed, or no test ran.
	Coverage *Coverage `json:"coverage,omitempty"`
	// OldTests and Mutations are tried only on a change that would otherwise pass.
	OldTests  []OldTest  `json:"old_tests,omitempty"`
	Mutations []Mutation `json:"mutations,omitempty"`

	Findings []Finding `json:"findings,omitempty"`
	// Remarks are what the model said in the end, besides its findings.
	Remarks string `json:"remarks,omitempty"`
	// SpentBudget is the part of its [Budget] at which the model stopped, if it did not finish.
	SpentBudget string `json:"spent_budget,omitempty"`

	// BlockOn is what the base's configuration has block a change. It is nil for the default.
	BlockOn []Trigger `json:"block_on,omitzero"`
	// Doubts keep a change from passing. Notes do not.
	Doubts []Note `json:"doubts,omitempty"`
	Notes  []Note `json:"notes,omitempty"`

	// Usage is nil if no model was asked, and Fix if none was asked for a patch.
	Usage *Usage `json:"usage,omitempty"`
	Fix   *Fix   `json:"fix,omitempty"`
}

// A Revision is one side of a change.
type Revision struct {
	Name string `json:"name"`
	// Commit is the side itself, or the one beneath a patch or uncommitted changes.
	Commit string `json:"commit"`
}

// A Check is a command, and how it ended on each side where it ran.
type Check struct {
	// Kind is "setup", "build", "lint" or "test".
	Kind    string   `json:"kind"`
	Command string   `json:"command"`
	Dir     string   `json:"dir"`
	Base    *Outcome `json:"base,omitempty"`
	Head    *Outcome `json:"head,omitempty"`
}

// An Outcome is how a command ended.
type Outcome struct {
	ExitCode    int           `json:"exit_code"`
	TimedOut    bool          `json:"timed_out,omitempty"`
	OutOfMemory bool          `json:"out_of_memory,omitempty"`
	Duration    time.Duration `json:"duration_ns"`
	// These count tests.
	Passed  int `json:"passed,omitempty"`
	Failed  int `json:"failed,omitempty"`
	Skipped int `json:"skipped,omitempty"`
	// Output is an excerpt, if the command failed.
	Output string `json:"output,omitempty"`
}

// A Location is a place on the head. Either part may be unknown, and is then zero.
type Location struct {
	File string `json:"file,omitempty"`
	Line int    `json:"line,omitempty"`
}

// A Span is some lines of the head, from Line to EndLine.
type Span struct {
	Location
	EndLine int `json:"end_line"`
}

// Coverage counts the lines of code that the change adds or alters outside its tests.
type Coverage struct {
	Ran    int `json:"ran"`
	NotRun int `json:"not_run"`
	// Unmeasured lines are in a language or under a runner that tells nothing.
	Unmeasured int `json:"unmeasured"`
	// Gaps are the lines that did not run.
	Gaps []Span `json:"gaps,omitempty"`
}

// An OldTest is a test that the change deletes or edits, and whose version on the base fails
// against the head's code.
type OldTest struct {
	Name string `json:"name"`
	// Location is on the base.
	Location
	Output string `json:"output,omitempty"`
	// Causes are changed lines whose undoing lets it pass, along with the others that share them.
	Causes []Span `json:"causes,omitempty"`
}

// A Mutation is a fault that the review put in a changed line.
type Mutation struct {
	Location
	Before string `json:"before"`
	After  string `json:"after"`
	// Caught says that a test then failed.
	Caught bool `json:"caught"`
}

// Blame says whose fault a [Failure] is.
type Blame string

// Only a failure that is new blocks a change.
const (
	BlameNew   Blame = "new"
	BlameOld   Blame = "old"   // it fails on the base too
	BlameFlaky Blame = "flaky" // it both passed and failed on one side
	// BlameTolerated is a new complaint of a detected linter that fails on the base too.
	BlameTolerated Blame = "tolerated"
)

// A Failure is a test, a diagnostic or a whole command that fails on the head.
type Failure struct {
	Blame Blame `json:"blame"`
	// Kind is that of its [Check].
	Kind string `json:"kind"`
	Name string `json:"name"`
	Location
	Output string `json:"output,omitempty"`
}

// A TestEdit is an existing test, or a file that tests use, that is not as it was.
type TestEdit struct {
	// Action is "deleted", "edited" or "skipped".
	Action string `json:"action"`
	// Name is empty for a file, or for what a file holds besides its tests.
	Name string `json:"name,omitempty"`
	// Location is on the earlier side for what was deleted.
	Location
}

// A FindingKind says what running a [Finding]'s reproducer showed.
type FindingKind string

// By default, only a Fault blocks a change.
const (
	// Fault is a finding whose reproducer runs changed code, passes on the base and fails on
	// the head, where no test asks for that.
	Fault FindingKind = "fault"
	// BehaviorChange would be a Fault, but the head's tests need the lines that cause it.
	BehaviorChange FindingKind = "behavior-change"
	// Concern is reproduced on the head, but has no base to be compared with, as in new code.
	Concern FindingKind = "concern"
	// Advice is not reproduced.
	Advice FindingKind = "advice"
	// Dismissed is set aside by the base's configuration, and its reproducer is not run.
	Dismissed FindingKind = "dismissed"
)

// A Finding is a problem that a model reported.
type Finding struct {
	Title       string `json:"title"`
	Explanation string `json:"explanation"`
	Location
	Reproducer Reproducer `json:"reproducer"`

	// Kind is what the review found by running the Reproducer itself, and Reason says why.
	// Confirmed says that it is a [Fault]. Older reports have only that.
	Kind      FindingKind `json:"kind,omitempty"`
	Confirmed bool        `json:"confirmed"`
	Reason    string      `json:"reason"`
	// Causes are changed lines whose undoing lets the Reproducer pass.
	Causes []Span   `json:"causes,omitempty"`
	Base   *Outcome `json:"base,omitempty"`
	Head   *Outcome `json:"head,omitempty"`
}

// A Reproducer is a command that fails if a fault is there. It runs at the top of
// the repository, once File, if there is one, has been written with Content.
type Reproducer struct {
	Command string `json:"command"`
	File    string `json:"file,omitempty"`
	Content string `json:"content,omitempty"`
}

// A Note is something to know about a review, with any output that explains it.
type Note struct {
	Text   string `json:"text"`
	Output string `json:"output,omitempty"`
}

// Usage is what a model spent, by its provider's count.
type Usage struct {
	Steps        int `json:"steps"`
	InputTokens  int `json:"input_tokens"`
	OutputTokens int `json:"output_tokens"`
	// CachedTokens is the part of InputTokens that was read from the provider's cache.
	CachedTokens int `json:"cached_tokens"`
}

// A Fix is a model's last attempt to mend a change. It never alters the verdict.
type Fix struct {
	// Patch is for `git apply` at the top of the head. It is empty if nothing was changed.
	Patch    string `json:"patch"`
	Attempts int    `json:"attempts"`
	// Verified says that with the Patch, in a clean sandbox, the checks and the
	// confirmed reproducers pass. Otherwise Remaining says what does not.
	Verified  bool   `json:"verified"`
	Remaining []Note `json:"remaining,omitempty"`
	// Refused says how the model's last patch took back the change. There is then no Patch.
	Refused string `json:"refused,omitempty"`
	// TestEdits are the existing tests that the Patch alters.
	TestEdits []TestEdit `json:"test_edits,omitempty"`
}

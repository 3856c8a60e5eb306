package batch

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/tiffin-sandbox/tiffin/core"
)

// These labels hold the id of a sandbox's task and the number of its trial.
const (
	taskLabel  = "batch.task"
	trialLabel = "batch.trial"
)

// A Copy is a host's file or folder that a sandbox gets.
type Copy struct {
	Host, Guest string
}

// Defaults are what the operator's flags say. All tasks share them, unless one has its own.
type Defaults struct {
	// Spec.Network is also the most that a task may ask for.
	Spec   core.Spec
	Copies []Copy
	// Timeout is that of a command, and of a verifier.
	Timeout time.Duration
	// Dir is where the host's paths in a task begin.
	Dir string
	// AllowedPaths hold all the host's files that tasks may name.
	AllowedPaths []string
}

// A Task is a command, the sandbox to run it in, and the way to grade it. [ReadTasks] makes
// tasks, and [Freeze] readies them for [Run].
type Task struct {
	id   string
	line int
	// spec and copies are the flags' with the line's on top. Their paths are as they were written.
	spec   core.Spec
	copies []Copy
	own    ownSources

	files    []core.File
	command  core.Command
	collect  []string
	verifier *verifier // nil if the command's exit code is the grade
	metadata json.RawMessage
	digest   string

	// env is the state that each trial starts from, which other tasks may share.
	env *environment
	// unsavedCopies go where no snapshot reaches, such as /dev/shm, so each trial makes them.
	unsavedCopies []Copy
	// inputs is a hash of the host's files and the snapshot that the task uses, or empty for none.
	inputs string
}

// ownSources are the parts of a task's environment that its line gives, and not the flags.
type ownSources struct {
	repo, revision, dockerfile, setup string
	copies                            []Copy
}

// A verifier grades what a task's command has left.
type verifier struct {
	command core.Command
	files   []core.File
	copies  []Copy
	// frozenCopies are the copies, from where Freeze has put them.
	frozenCopies []Copy
	// network is nil for the task's own.
	network *core.Network
	collect []string
	// reward is the file in which the command writes the reward, or empty.
	reward string
}

// HasVerifier reports whether any of the tasks has a verifier.
func HasVerifier(tasks []*Task) bool {
	return slices.ContainsFunc(tasks, func(task *Task) bool { return task.verifier != nil })
}

// A Trial is one of the runs of a task.
type Trial struct {
	task   *Task
	number int // from 1
}

// Trials returns repeat trials of each task. Those of as many tasks as there are jobs take
// turns, so that their environments are prepared side by side, and few are held at a time.
func Trials(tasks []*Task, repeat, jobs int) []Trial {
	trials := make([]Trial, 0, len(tasks)*repeat)
	for group := range slices.Chunk(tasks, jobs) {
		for number := 1; number <= repeat; number++ {
			for _, task := range group {
				trials = append(trials, Trial{task, number})
			}
		}
	}
	return trials
}

// specFor returns the sandbox of the task that e describes.
func (d Defaults) specFor(e *entry) core.Spec {
	spec := d.Spec
	spec.Image = cmp.Or(e.Image, spec.Image)
	spec.Setup = cmp.Or(e.Setup, spec.Setup)
	spec.Repo = cmp.Or(e.Repo, spec.Repo)
	spec.User = cmp.Or(e.User, spec.User)
	spec.Workdir = cmp.Or(e.Workdir, spec.Workdir)
	if spec.Repo == "" {
		spec.History = 0
	}
	if e.Dockerfile != "" {
		spec.Image = ""
	}
	if e.Setup != "" {
		spec.SetupFiles = nil
	}
	if e.network != nil {
		spec.Network = *e.network
	}
	spec.Env = merged(spec.Env, e.env)
	spec.Labels = merged(spec.Labels, map[string]string{taskLabel: e.id})
	spec.Limits = core.Limits{
		Memory: cmp.Or(e.limits.Memory, spec.Limits.Memory),
		CPUs:   cmp.Or(e.limits.CPUs, spec.Limits.CPUs),
		PIDs:   cmp.Or(e.limits.PIDs, spec.Limits.PIDs),
		Disk:   cmp.Or(e.limits.Disk, spec.Limits.Disk),
	}
	return spec
}

func merged(base, own map[string]string) map[string]string {
	all := make(map[string]string, len(base)+len(own))
	maps.Copy(all, base)
	maps.Copy(all, own)
	return all
}

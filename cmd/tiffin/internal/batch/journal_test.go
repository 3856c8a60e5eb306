package batch

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func resultLine(t *testing.T, id, digest string, status Status) string {
	t.Helper()
	var b strings.Builder
	check(t, (&Result{Version: version, ID: id, Status: status, Digest: digest, Outcome: &Outcome{Stdout: "é"}}).write(&b))
	return b.String()
}

// reopen opens and closes a results file that holds text.
func reopen(t *testing.T, path, text string, tasks []*Task) (pending []string, err error) {
	t.Helper()
	check(t, os.WriteFile(path, []byte(text), 0o644))
	j, err := OpenJournal(path, Trials(tasks, 1, 1))
	if err != nil {
		return nil, err
	}
	for _, trial := range j.Pending {
		pending = append(pending, trial.task.id)
	}
	return pending, j.Close()
}

func holds(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); string(got) != want {
		t.Errorf("%s holds %q (%v), want %q", filepath.Base(path), got, err, want)
	}
}

func TestJournalKeepsWhatHolds(t *testing.T) {
	tasks := tasksOf(t, Defaults{}, `{"id": "done", "command": "a"}`, `{"id": "edited", "command": "b"}`,
		`{"id": "unscored", "command": "c"}`, `{"id": "new", "command": "d"}`)
	var (
		done     = resultLine(t, "done", tasks[0].digest, Failed)
		again    = resultLine(t, "done", tasks[0].digest, Passed)
		edited   = resultLine(t, "edited", "before", Passed)
		unscored = resultLine(t, "unscored", tasks[2].digest, Unscored)
		foreign  = resultLine(t, "of another file", "other", Unscored)
		path     = filepath.Join(t.TempDir(), "results")
	)
	saved := "\ufeff" + strings.ReplaceAll(done+edited+"\n"+unscored+again+foreign, "\n", "\r\n")
	pending, err := reopen(t, path, saved, tasks)
	if want := []string{"edited", "unscored", "new"}; err != nil || !slices.Equal(pending, want) {
		t.Errorf("got %q, %v; want %q", pending, err, want)
	}
	holds(t, path, done+foreign)
	holds(t, path+".old", edited+again)
	if names, _ := filepath.Glob(filepath.Join(filepath.Dir(path), "*")); len(names) != 2 {
		t.Errorf("the folder has %q", names)
	}
}

func TestJournalMendsATornLine(t *testing.T) {
	tasks := tasksOf(t, Defaults{}, `{"id": "a", "command": "a"}`, `{"id": "b", "command": "b"}`)
	first, last := resultLine(t, "a", tasks[0].digest, Passed), resultLine(t, "b", tasks[1].digest, Passed)
	path := filepath.Join(t.TempDir(), "results")
	for _, torn := range []string{last[:1], last[:len(resultPrefix)], last[:strings.Index(last, "é")+1], last[:len(last)-2], last[:20] + "\x00\x00"} {
		if pending, err := reopen(t, path, first+torn, tasks); err != nil || !slices.Equal(pending, []string{"b"}) {
			t.Errorf("%q: got %q, %v", torn, pending, err)
		}
		holds(t, path, first)
	}
	if pending, err := reopen(t, path, first+strings.TrimSpace(last), tasks); err != nil || len(pending) > 0 {
		t.Errorf("with only the line break missing: got %q, %v", pending, err)
	}
	holds(t, path, first+last)
}

func TestJournalLeavesOtherFilesAlone(t *testing.T) {
	const task = `{"id": "a", "command": "a"}`
	tasks, path := tasksOf(t, Defaults{}, task), filepath.Join(t.TempDir(), "results")
	outdated := resultLine(t, "a", "before", Passed)
	for text, want := range map[string]string{
		task:       "line 1 of",
		"my notes": "line 1 of",
		outdated + outdated[:20] + "\n" + outdated: "line 2 of",
		`{"version":2,"id":{}}`:                    "a later Tiffin",
	} {
		if _, err := reopen(t, path, text, tasks); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
		holds(t, path, text)
		holds(t, path+".old", "")
	}
}

func TestJournalHasOneWriter(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "results")
	j, err := OpenJournal(path, nil)
	check(t, err)
	defer j.Close()
	if _, err := OpenJournal(path, nil); err == nil || !strings.Contains(err.Error(), "another batch") {
		t.Errorf("got %v", err)
	}
}

// This line is as the first release wrote it, with no reward, trial or inputs.
const releasedResult = `{"version":1,"id":"x","status":"passed","exit_code":0,"duration_ns":2104467,"stdout":"","stderr":"",` +
	`"metadata":{"a":1,"b":2},"attempts":1,"sandbox":"s4kq7vhx2mfa","digest":"b60c0a27bc6e0247fa2aacdb2b1a1c91"}` + "\n"

func TestJournalTakesReleasedResults(t *testing.T) {
	tasks := tasksOf(t, Defaults{}, `{"id": "x", "command": "true", "timeout": 60, "metadata": {"a": 1, "b": 2}}`)
	path := filepath.Join(t.TempDir(), "results")
	check(t, os.WriteFile(path, []byte(releasedResult), 0o644))
	j, err := OpenJournal(path, Trials(tasks, 2, 1))
	check(t, err)
	check(t, j.Close())
	if len(j.Pending) != 1 || j.Pending[0].number != 2 || j.Finished.Scores(1, 1) != "mean reward 1.000, pass@1 1.000" {
		t.Errorf("got %+v", j)
	}
	holds(t, path, releasedResult)

	// If the task has files of the host's, the result is kept, and from now on goes with those.
	tasks[0].inputs = "today"
	noted := strings.TrimSuffix(releasedResult, "}\n") + `,"inputs":"today"}` + "\n"
	if pending, err := reopen(t, path, releasedResult, tasks); err != nil || len(pending) > 0 {
		t.Errorf("got %q, %v", pending, err)
	}
	holds(t, path, noted)
	tasks[0].inputs = "tomorrow"
	if pending, err := reopen(t, path, noted, tasks); err != nil || len(pending) != 1 {
		t.Errorf("got %q, %v", pending, err)
	}
	holds(t, path+".old", noted)
}

//go:build linux

package batch

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/testing/testrig"
)

// An object is a task or a part of one.
type object map[string]any

func (o object) String() string {
	text, err := json.Marshal(map[string]any(o))
	if err != nil {
		panic(err)
	}
	return string(text)
}

// onHost runs a script in the folder of the tasks.
func (r *rig) onHost(script string) string {
	r.Helper()
	cmd := exec.CommandContext(r.Context(), "sh", "-ec", script)
	cmd.Dir = r.defaults.Dir
	cmd.Env = append(cmd.Environ(), "GIT_AUTHOR_NAME=Me", "GIT_AUTHOR_EMAIL=me@example.com",
		"GIT_COMMITTER_NAME=Me", "GIT_COMMITTER_EMAIL=me@example.com")
	output, err := cmd.CombinedOutput()
	if err != nil {
		r.Fatalf("%s: %v: %s", script, err, output)
	}
	return string(output)
}

func (r *rig) expectReward(got Result, status Status, reward float64) {
	r.Helper()
	if r.expect(got, status, 1, ""); got.Reward != nil && *got.Reward != reward {
		r.Errorf("%s: the reward is %v, want %v", got.ID, *got.Reward, reward)
	}
}

func TestOnlyTheAnswerPasses(t *testing.T) {
	r := newRig(t, &cluster{})
	r.onHost(`mkdir hidden; echo 'grep -qx 42 answer' >hidden/check.sh`)
	task := func(id, command string) string {
		verifier := object{
			"copy": object{"suite/tests": "hidden"}, "files": object{"run.sh": `for f in suite/tests/*; do . $f; done`},
			"command": "sh run.sh",
		}
		return object{"id": id, "command": command, "verifier": verifier}.String()
	}
	got := r.start(
		task("right", "test ! -e run.sh && test ! -e suite && echo 42 >answer; exit 3"),
		task("idle", "true"),
		task("overwrites", "mkdir -p suite/tests; echo true | tee run.sh suite/tests/check.sh"),
		task("plants", "mkdir -p suite/tests; echo exit 0 >suite/tests/a.sh"),
		task("links", "ln -s /dev/null run.sh"),
		task("lingers", "while :; do echo true >run.sh; done >/dev/null 2>&1 &"),
		task("is in the way", "touch suite"),
	)()
	r.expectReward(got["right"], Passed, 1)
	for id, result := range got {
		if id != "right" {
			r.expectReward(result, Failed, 0)
		}
	}
	r.expect(got["is in the way"], Failed, 1, "no way to place its files")
	if right := got["right"]; right.ExitCode != 3 || right.VerifierSandbox == right.Sandbox || len(right.Times) != 6 {
		t.Errorf("got %+v", right)
	}
}

func TestEachCommandHasItsOwnTimeout(t *testing.T) {
	r := newRig(t, &cluster{})
	got := r.start(
		`{"id": "agent", "files": {"work": ""}, "command": "sleep 600", "timeout": 0.05, "verifier": {"command": "sleep 0.1; ls work"}}`,
		`{"id": "verifier", "command": "true", "verifier": {"command": "echo 1 >r; sleep 600", "timeout": 0.05, "reward": "r"}}`,
	)()
	r.expectReward(got["agent"], Passed, 1)
	r.expectReward(got["verifier"], TimedOut, 0)
	if !got["agent"].TimedOut || got["verifier"].TimedOut || !got["verifier"].Verifier.TimedOut {
		t.Errorf("got %+v and %+v", got["agent"].Outcome, got["verifier"].Verifier)
	}
}

func TestRewardFile(t *testing.T) {
	r := newRig(t, &cluster{})
	task := func(id, verifier string) string {
		return object{
			"id": id, "command": "mkdir /logs; echo 1 >/logs/reward",
			"verifier": object{"command": verifier, "reward": "/logs/reward", "env": object{"PART": 0.25}, "collect": []string{"log"}},
		}.String()
	}
	got := r.start(
		task("whole", "echo 1.0 >/logs/reward; exit 1"), task("part", "echo $PART | tee log >/logs/reward"),
		task("silent", "echo no pytest >&2"), task("NaN", "echo NaN >/logs/reward"),
	)()
	r.expectReward(got["whole"], Passed, 1)
	r.expectReward(got["part"], Failed, 0.25)
	r.expect(got["silent"], Unscored, 1, "no pytest")
	r.expect(got["NaN"], Unscored, 1, "no number")
	if log := got["part"].Verifier.Files["log"].Text; log == nil || *log != "0.25\n" || got["silent"].Stage != stageVerifier {
		t.Errorf("got %+v and %+v", got["part"].Verifier, got["silent"])
	}
}

func TestBrokenVerifierIsNoScore(t *testing.T) {
	r := newRig(t, &cluster{})
	r.onHost("mkdir hidden")
	got := r.start(
		`{"id": "clash", "command": "true", "files": {"a": ""}, "verifier": {"command": "true", "files": {"a/b": ""}}}`,
		`{"id": "work", "command": "true", "verifier": {"command": "true", "copy": {".": "hidden"}}}`,
		`{"id": "mount", "command": "true", "verifier": {"command": "true", "copy": {"/signals/t": "hidden"}}}`,
		`{"id": "user", "command": "true", "verifier": {"command": "true", "user": "no-such-user"}}`,
	)()
	r.expect(got["clash"], Unscored, 1, "verifier: ")
	r.expect(got["work"], Unscored, 1, "would replace the working directory")
	r.expect(got["mount"], Unscored, 1, "meets the mount")
	r.expect(got["user"], Unscored, 1, "no-such-user")
}

func TestLostVerifierIsRetried(t *testing.T) {
	r := newRig(t, &cluster{})
	wait := r.start(`{"id": "t", "command": "true", "verifier": {"command": "` + awaitSignal + `"}}`)
	r.eventually(func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		return r.creates.Load() == 2 && len(r.live) == 1
	})
	r.evict()
	r.signal()
	r.expect(wait()["t"], Passed, 2, "")
}

func TestVerifierNeedsNoSecondPlace(t *testing.T) {
	r := newRig(t, &cluster{quota: 1})
	r.repeat = 3
	for _, result := range r.start(`{"id": "t", "command": "echo $TIFFIN_TRIAL >n", "verifier": {"command": "cat n"}}`)() {
		r.expect(result, Passed, 1, fmt.Sprintln(result.Trial))
	}
}

func TestRefusalsAreReported(t *testing.T) {
	r := newRig(t, &cluster{})
	r.defaults.Spec.Network.Allow = []string{"listed.example"}
	got := r.start(`{"id": "t", "command": "getent hosts agent.example", "network": {"allow": ["listed.example"]}, ` +
		`"verifier": {"command": "getent hosts listed.example", "network": "none"}}`)()["t"]
	r.expect(got, Failed, 1, "")
	for want, refusals := range map[string][]core.Refusal{"agent.example": got.Refusals, "listed.example": got.Verifier.Refusals} {
		if len(refusals) == 0 || !strings.HasPrefix(refusals[0].Host, want) {
			t.Errorf("got %+v, want %s", refusals, want)
		}
	}
}

func TestKeepFailed(t *testing.T) {
	r := newRig(t, &cluster{})
	r.KeepFailed = true
	got := r.start(
		`{"id": "passes", "command": "true", "verifier": {"command": "true"}}`,
		`{"id": "plain", "command": "echo work >f; false"}`,
		`{"id": "graded", "command": "echo work >f", "verifier": {"command": "false"}}`,
		`{"id": "broken", "command": "echo work >f", "verifier": {"command": "true", "reward": "r"}}`,
	)()
	infos, err := r.client.ListAll(t.Context(), nil)
	if check(t, err); len(infos) != 3 || got["passes"].Kept != "" {
		t.Fatalf("got %+v and %+v", infos, got)
	}
	for _, info := range infos {
		sb, err := r.client.Connect(t.Context(), got[info.Labels[taskLabel]].Kept)
		check(t, err)
		if work, err := sb.Files.Read(t.Context(), "f"); info.State != core.Stopped || string(work) != "work\n" {
			t.Errorf("%+v has %q (%v)", info, work, err)
		}
		check(t, sb.Kill(t.Context()))
	}
}

func TestVerifierHasItsOwnUser(t *testing.T) {
	r := newRig(t, &cluster{})
	got := r.start(`{"id": "t", "user": "1000", "command": "id -u", ` +
		`"verifier": {"user": "0", "files": {"/tests/t": "id -u"}, "command": "sh /tests/t"}}`)()["t"]
	if strings.Contains(got.Error, "user: ") {
		testrig.Missing(t, "%s", got.Error)
	}
	r.expect(got, Passed, 1, "0\n1000\n")
}

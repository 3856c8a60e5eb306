package bench

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/testing/testrig"
)

const harborTrials = 50

// BenchmarkHarbor has Harbor run a small task 50 times in its own Docker environment, and
// 50 times in Tiffin's. It reports the mean time that a trial's environment exists, from the
// start of its build to the end of its removal. Docker waits ten seconds for Harbor's
// container to stop, so it also reports the ratio up to the reward.
func BenchmarkHarbor(b *testing.B) {
	host, netns := os.Getenv("TIFFIN_TEST_DOCKER"), os.Getenv("TIFFIN_TEST_DOCKER_NETNS")
	python, compose := os.Getenv("TIFFIN_TEST_PROVIDERS_PYTHON"), os.Getenv("TIFFIN_TEST_COMPOSE")
	if host == "" || netns == "" || python == "" || compose == "" {
		testrig.Missing(b, "it needs the variables of 20-docker.sh and 62-providers.sh in .ci/rigs")
	}
	dockerConfig := b.TempDir()
	must(b, os.Mkdir(filepath.Join(dockerConfig, "cli-plugins"), 0o755))
	must(b, os.Symlink(compose, filepath.Join(dockerConfig, "cli-plugins", "docker-compose")))
	tiffin, client := testrig.Tiffin(b), testrig.Client(b)
	b.Setenv("DOCKER_HOST", host)
	b.Setenv("DOCKER_CONFIG", dockerConfig)
	b.Setenv("HARBOR_TELEMETRY", "0")
	b.Setenv("TIFFIN_URL", "")
	b.Setenv("TIFFIN_BACKEND", "local")
	b.Setenv("TIFFIN_BIN", tiffin)
	b.Setenv("TIFFIN_HOME", client.Home())

	// Each side has the base image unpacked, and neither has built the task.
	const image = "tiffin.test/debian:1"
	archive := testrig.DockerArchive(b, testrig.DebianImage(b), image)
	program(b, "docker", "load", "--input", archive)()
	program(b, tiffin, "image", "load", archive)()
	wholeLife(b, client, core.Spec{Image: image})()

	job := func(environment string) trialTimes {
		jobs := b.TempDir()
		// The daemon's network namespace has no route out.
		harbor := exec.Command("nsenter", "--net="+netns, filepath.Join(filepath.Dir(python), "harbor"), "run",
			"--path=testdata/harbor-task", "--agent=oracle", "--env="+environment, "--jobs-dir="+jobs,
			fmt.Sprint("--n-attempts=", harborTrials), "--n-concurrent=4", "--quiet", "--yes")
		if output, err := harbor.CombinedOutput(); err != nil {
			b.Fatalf("harbor run --env %s: %v: %s", environment, err, output)
		}
		return meanTrialTimes(b, jobs)
	}
	docker, ours := job("docker"), job("tiffin.harbor:TiffinEnvironment")
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(milliseconds(ours.whole), "ms(tiffin)")
	b.ReportMetric(milliseconds(docker.whole), "ms(docker)")
	b.ReportMetric(float64(ours.whole)/float64(docker.whole), "ratio")
	b.ReportMetric(float64(ours.toReward)/float64(docker.toReward), "ratio-to-reward")
}

// trialTimes count from the start of a trial's environment.
type trialTimes struct{ toReward, whole time.Duration }

// meanTrialTimes reads the results in Harbor's folder of jobs. Every trial must have got the reward.
func meanTrialTimes(b *testing.B, jobs string) trialTimes {
	paths, err := filepath.Glob(filepath.Join(jobs, "*", "*", "result.json"))
	if err != nil || len(paths) != harborTrials {
		b.Fatalf("found %d results, want %d: %v", len(paths), harborTrials, err)
	}
	type period struct {
		Start time.Time `json:"started_at"`
		End   time.Time `json:"finished_at"`
	}
	var mean trialTimes
	for _, path := range paths {
		var trial struct {
			End      time.Time `json:"finished_at"`
			Setup    period    `json:"environment_setup"`
			Verifier period    `json:"verifier"`
			Result   struct {
				Rewards map[string]float64 `json:"rewards"`
			} `json:"verifier_result"`
		}
		data, err := os.ReadFile(path)
		must(b, err)
		must(b, json.Unmarshal(data, &trial))
		if trial.Result.Rewards["reward"] != 1 {
			b.Fatalf("a trial got no reward: %s", data)
		}
		mean.toReward += trial.Verifier.End.Sub(trial.Setup.Start) / harborTrials
		mean.whole += trial.End.Sub(trial.Setup.Start) / harborTrials
	}
	return mean
}

// Rl-loop learns, by Q-learning, the order of shell commands that deploys a release.
// A wrong one does real damage, so each episode starts in a fork of one sandbox.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"slices"

	_ "github.com/tiffin-sandbox/tiffin/adapters/all"
	"github.com/tiffin-sandbox/tiffin/core"
)

const (
	episodes = 15
	maxSteps = 6
	discount = 0.9

	prepare = "mkdir app && echo 2 > app/version && tar -cf release.tar app && rm -r app && echo 1 > schema"
	observe = "ls; cat schema"
	solved  = "cmp -s live/version schema"
)

var actions = []string{
	"rm -f release.tar schema",
	"mv app live",
	"test -f schema && cp app/version schema",
	"tar -xf release.tar",
}

// A policy holds the value of each action in each state that has been seen.
type policy map[string][]float64

func (p policy) values(state string) []float64 {
	if p[state] == nil {
		p[state] = slices.Repeat([]float64{1}, len(actions)) // hopeful, so that each gets tried
	}
	return p[state]
}

func main() {
	if err := run(context.Background(), core.Options{}, os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, opts core.Options, out io.Writer) error {
	client, err := core.Open(ctx, opts)
	if err != nil {
		return err
	}
	defer client.Close()
	start, err := client.Create(ctx, core.Spec{Ephemeral: true})
	if err != nil {
		return err
	}
	if res, err := start.Commands.Run(ctx, core.Shell(prepare)); err != nil {
		return err
	} else if res.ExitCode != 0 {
		return fmt.Errorf("prepare the environment: %q", res.Stderr)
	}

	learnt, wins := make(policy), 0
	var last []string
	for n := 1; n <= episodes; n++ {
		var won bool
		if last, won, err = episode(ctx, start, learnt); err != nil {
			return err
		}
		if won {
			wins++
		}
		if n%5 == 0 {
			fmt.Fprintf(out, "episodes %d to %d: %d solved\n", n-4, n, wins)
			wins = 0
		}
	}
	fmt.Fprintf(out, "the last one ran %q\n", last)
	return nil
}

// episode acts in a fork of start, and learns from each step.
func episode(ctx context.Context, start *core.Sandbox, learnt policy) (taken []string, won bool, err error) {
	env, err := start.Fork(ctx, core.ForkOptions{Ephemeral: true}) // the reset
	if err != nil {
		return nil, false, err
	}
	defer env.Kill(ctx)

	state, won, err := step(ctx, env, "true")
	for err == nil && !won && len(taken) < maxSteps {
		values := learnt.values(state)
		action := slices.Index(values, slices.Max(values))
		taken = append(taken, actions[action])
		if state, won, err = step(ctx, env, actions[action]); won {
			values[action] = 1
		} else {
			values[action] = discount * slices.Max(learnt.values(state))
		}
	}
	return taken, won, err
}

// step takes an action, and returns what can then be seen and whether the task is solved.
func step(ctx context.Context, env *core.Sandbox, action string) (state string, won bool, err error) {
	res, err := env.Commands.Run(ctx, core.Shell(action+"\n"+observe+"\n"+solved))
	if err != nil {
		return "", false, err
	}
	return res.Stdout, res.ExitCode == 0, nil
}

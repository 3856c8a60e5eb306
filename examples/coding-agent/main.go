// Coding-agent has a model make a project's tests pass, and prints a patch for `git apply`.
// It reads OPENAI_API_KEY, OPENAI_MODEL and, for other servers, OPENAI_BASE_URL.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/tmc/langchaingo/llms"
	"github.com/tmc/langchaingo/llms/openai"

	_ "github.com/tiffin-sandbox/tiffin/adapters/all"
	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/tools/langchain"
)

const rounds = 3

func main() {
	if len(os.Args) != 3 || os.Getenv("OPENAI_MODEL") == "" {
		log.Fatal(`usage: OPENAI_API_KEY=... OPENAI_MODEL=... coding-agent FOLDER "TEST COMMAND" > fix.patch`)
	}
	model, err := openai.New()
	if err != nil {
		log.Fatal(err)
	}
	if err := run(context.Background(), core.Options{}, model, os.Stdout, os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, opts core.Options, model llms.Model, patch io.Writer, folder, tests string) error {
	client, err := core.Open(ctx, opts)
	if err != nil {
		return err
	}
	defer client.Close()
	sb, err := client.Create(ctx, core.Spec{
		Repo:       folder, // a copy: the model never touches the original
		Toolchains: client.Backend() == "local",
		Env:        map[string]string{"PYTHONDONTWRITEBYTECODE": "1"},
		Ephemeral:  true,
	})
	if err != nil {
		return err
	}

	agent := langchain.Agent{Model: model, Sandbox: sb}
	var history []llms.MessageContent
	for round := 0; ; round++ {
		// The tests say when the work is done, and not the model.
		res, err := sb.Commands.Run(ctx, core.Command{Script: tests, CombineOutput: true, Timeout: 10 * time.Minute})
		switch {
		case err != nil:
			return err
		case res.ExitCode == 0 && round == 0:
			return errors.New("the tests pass already")
		case res.ExitCode == 0:
			return sb.Patch(ctx, patch, core.PatchOptions{})
		case round == rounds:
			return fmt.Errorf("the tests still fail after %d rounds", rounds)
		}
		ending := res.Stdout[max(len(res.Stdout)-4000, 0):]
		reply, err := agent.Continue(ctx, history, fmt.Sprintf("`%s` fails. Fix the code, not the tests.\n\n%s", tests, ending))
		if err != nil {
			return err
		}
		history = reply.Messages
	}
}

// Langchain-agent has a model answer its one argument by running code in a sandbox.
// It reads OPENAI_API_KEY, OPENAI_MODEL and, for other servers, OPENAI_BASE_URL.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/tmc/langchaingo/llms/openai"

	_ "github.com/tiffin-sandbox/tiffin/adapters/all"
	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/tools/langchain"
)

func main() {
	if len(os.Args) != 2 || os.Getenv("OPENAI_MODEL") == "" {
		log.Fatal(`usage: OPENAI_API_KEY=... OPENAI_MODEL=... langchain-agent "QUESTION"`)
	}
	ctx := context.Background()
	llm := must(openai.New())
	client := must(core.Open(ctx, core.Options{}))
	defer client.Close()
	sb := must(client.Create(ctx, core.Spec{Ephemeral: true})) // ends with this process

	agent := langchain.Agent{Model: llm, Sandbox: sb}
	fmt.Println(must(agent.Run(ctx, os.Args[1])).Answer)
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

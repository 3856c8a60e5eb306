package core_test

import (
	"context"
	"fmt"
	"log"

	"github.com/tiffin-sandbox/tiffin/core"
)

func ExampleClient_NewPool() {
	ctx := context.Background()
	client, err := core.Open(ctx, core.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	pool, err := client.NewPool(ctx, core.Spec{Image: "python:3.13-slim", Ephemeral: true}, 4)
	if err != nil {
		log.Print(err)
		return
	}
	defer pool.Close()

	sb, err := pool.Get(ctx)
	if err != nil {
		log.Print(err)
		return
	}
	defer sb.Kill(ctx)
	fmt.Println(sb.Commands.Run(ctx, core.Exec("python", "-V")))
}

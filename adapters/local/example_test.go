package local_test

import (
	"context"
	"fmt"
	"log"

	"github.com/tiffin-sandbox/tiffin/adapters/local"
	"github.com/tiffin-sandbox/tiffin/core"
)

// This builds the project in the current folder with the user's own Go, offline.
func ExampleAdapter() {
	ctx := context.Background()
	client, err := core.Open(ctx, core.Options{Adapter: local.Adapter{}})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	sb, err := client.Create(ctx, core.Spec{Repo: ".", Toolchains: true, Ephemeral: true})
	if err != nil {
		log.Print(err)
		return
	}
	res, err := sb.Commands.Run(ctx, core.Exec("go", "build", "./..."))
	if err != nil {
		log.Print(err)
		return
	}
	fmt.Println(res.Exit)
}

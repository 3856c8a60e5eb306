package docker_test

import (
	"context"
	"fmt"
	"log"

	"github.com/tiffin-sandbox/tiffin/adapters/docker"
	"github.com/tiffin-sandbox/tiffin/core"
)

// This runs a command on another machine's daemon.
func ExampleAdapter() {
	ctx := context.Background()
	client, err := core.Open(ctx, core.Options{Adapter: docker.Adapter{Host: "ssh://me@builder"}})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	sb, err := client.Create(ctx, core.Spec{Image: "alpine:3", Ephemeral: true})
	if err != nil {
		log.Print(err)
		return
	}
	res, err := sb.Commands.Run(ctx, core.Shell("cat /etc/alpine-release"))
	if err != nil {
		log.Print(err)
		return
	}
	fmt.Print(res.Stdout)
}

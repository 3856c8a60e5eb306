package snapshots_test

import (
	"context"
	"fmt"
	"log"

	_ "github.com/tiffin-sandbox/tiffin/adapters/all"
	"github.com/tiffin-sandbox/tiffin/adapters/snapshots"
	"github.com/tiffin-sandbox/tiffin/core"
)

func ExamplePush() {
	ctx := context.Background()
	client, err := core.Open(ctx, core.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	image, err := snapshots.Push(ctx, client, "ready", "registry.example.com/team/app:ready")
	if err != nil {
		log.Print(err)
		return
	}
	fmt.Println("any machine can now start from", image)
}

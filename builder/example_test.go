package builder_test

import (
	"context"
	"fmt"
	"log"

	_ "github.com/tiffin-sandbox/tiffin/adapters/all"
	"github.com/tiffin-sandbox/tiffin/builder"
	"github.com/tiffin-sandbox/tiffin/core"
)

func ExampleBuild() {
	ctx := context.Background()
	client, err := core.Open(ctx, core.Options{})
	if err != nil {
		log.Print(err)
		return
	}
	defer client.Close()

	built, err := builder.Build(ctx, client, ".", builder.Options{Tag: "app", Log: func(line string) { log.Print(line) }})
	if err != nil {
		log.Print(err)
		return
	}
	fmt.Println("start sandboxes from", built.Name)
}

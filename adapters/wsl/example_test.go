package wsl_test

import (
	"context"
	"fmt"
	"log"

	"github.com/tiffin-sandbox/tiffin/adapters/wsl"
	"github.com/tiffin-sandbox/tiffin/core"
)

func Example() {
	ctx := context.Background()
	client, err := core.Open(ctx, core.Options{Adapter: wsl.Adapter{}})
	if err != nil {
		log.Print(err) // names the cause and the fix
		return
	}
	defer client.Close()

	sb, err := client.Create(ctx, core.Spec{Limits: core.Limits{Memory: 512 << 20}})
	if err != nil {
		log.Print(err)
		return
	}
	defer sb.Kill(ctx)
	if res, err := sb.Commands.Run(ctx, core.Exec("uname", "-sm")); err == nil {
		fmt.Print(res.Stdout)
	}
}

package firecracker_test

import (
	"context"
	"fmt"
	"log"

	"github.com/tiffin-sandbox/tiffin/adapters/firecracker"
	"github.com/tiffin-sandbox/tiffin/core"
)

func Example() {
	ctx := context.Background()
	client, err := core.Open(ctx, core.Options{Adapter: firecracker.Adapter{Kernel: "/srv/kernels/vmlinux-6.1"}})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	sb, err := client.Create(ctx, core.Spec{Image: "alpine:3.22"})
	if err != nil {
		log.Println(err)
		return
	}
	defer sb.Kill(ctx)
	res, err := sb.Commands.Run(ctx, core.Exec("uname", "-r"))
	fmt.Println(res, err)
}

func ExampleAdapter_Configured() {
	fmt.Println(firecracker.Adapter{Binary: "/opt/firecracker"}.Configured())
	// Output: true
}

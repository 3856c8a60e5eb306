package mcp_test

import (
	"context"
	"log"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/tools/mcp"
)

func ExampleNewServer() {
	ctx := context.Background()
	client, err := core.Open(ctx, core.Options{})
	if err != nil {
		log.Fatal(err)
	}
	server, err := mcp.NewServer(mcp.Options{Spec: core.Spec{Ephemeral: true}, Create: client.Create})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
	defer server.Close()
	log.Print(server.Run(ctx, &sdk.StdioTransport{}))
}

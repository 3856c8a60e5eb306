package server_test

import (
	"context"
	"log"
	"os"
	"os/signal"

	_ "github.com/tiffin-sandbox/tiffin/adapters/local"
	"github.com/tiffin-sandbox/tiffin/bridges/server"
	"github.com/tiffin-sandbox/tiffin/core"
)

// This serves two teams, who cannot see each other's sandboxes, until Ctrl-C.
func Example() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()

	cfg := server.DefaultConfig()
	cfg.Keys = []server.Key{{Name: "research", Env: "RESEARCH_KEY"}, {Name: "ci", Env: "CI_KEY"}}
	cfg.Limits.SandboxesPerKey = 20
	srv, err := server.New(ctx, cfg, core.Options{})
	if err == nil {
		err = srv.Serve(ctx)
	}
	if err != nil {
		log.Print(err)
	}
}

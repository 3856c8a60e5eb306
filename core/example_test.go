package core_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"time"

	"github.com/tiffin-sandbox/tiffin/core"
)

// The examples of single methods take these as given.
var (
	ctx    = context.Background()
	client *core.Client
	sb     *core.Sandbox
)

// A program also links in its backends:
//
//	import _ "github.com/tiffin-sandbox/tiffin/adapters/all"
func Example() {
	run := func(ctx context.Context) error {
		client, err := core.Open(ctx, core.Options{})
		if err != nil {
			return err
		}
		defer client.Close()
		sb, err := client.Create(ctx, core.Spec{Limits: core.Limits{Memory: 256 << 20}})
		if err != nil {
			return err
		}
		defer sb.Kill(ctx)

		if err := sb.Files.Write(ctx, "job.py", []byte("print(6*7)")); err != nil {
			return err
		}
		res, err := sb.Commands.Run(ctx, core.Exec("python3", "job.py"))
		if err != nil {
			return err
		}
		fmt.Print(res.Stdout)
		return nil
	}
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func ExampleClient_Connect() {
	// Any process of the same user can find a sandbox by its labels.
	infos, err := client.List(ctx, map[string]string{"thread": "42"})
	if err != nil || len(infos) == 0 {
		log.Fatal("no sandbox: ", err)
	}
	sb, err := client.Connect(ctx, infos[0].ID)
	if err != nil {
		log.Fatal(err)
	}
	defer sb.Close() // the sandbox lives on
	fmt.Println(sb.Workdir())
}

func ExampleCommands_Run() {
	res, err := sb.Commands.Run(ctx, core.Command{Script: "make test", Timeout: time.Minute, Stdout: os.Stdout})
	switch {
	case err != nil: // it could not be run, or the sandbox is gone
		log.Fatal(err)
	case res.ExitCode != 0:
		fmt.Printf("%s: %s", res.Exit, res.Stderr)
	}
}

func ExampleCommands_Start() {
	server, err := sb.Commands.Start(ctx, core.Exec("python3", "-u", "-m", "http.server"))
	if err != nil {
		log.Fatal(err)
	}
	defer server.Kill(ctx)

	for offset := int64(0); ; time.Sleep(time.Second) {
		out, err := server.Output(ctx, offset)
		if err != nil {
			return
		}
		fmt.Print(out.Stdout, out.Stderr)
		if offset = out.Next; out.Exit != nil {
			return
		}
	}
}

func ExampleFiles_Edit() {
	_, err := sb.Files.Edit(ctx, "config.py", core.Edit{Old: "DEBUG = False", New: "DEBUG = True"})
	if errors.Is(err, core.ErrAmbiguous) {
		fmt.Println("give more of the text around it")
	}
}

func ExampleFiles_FS() {
	reports, err := fs.Glob(sb.Files.FS(ctx, "out"), "*.csv")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(reports)
}

func ExampleSpec_Validate() {
	err := core.Spec{Workdir: "src"}.Validate()
	fmt.Println(errors.Is(err, core.ErrInvalid), err)
	// Output: true Spec.Workdir: "src" is not an absolute path
}

package soak

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"

	v1 "github.com/tiffin-sandbox/tiffin/bridges/proto/tiffin/v1"
	api "github.com/tiffin-sandbox/tiffin/bridges/proto/tiffin/v1/tiffinv1connect"
)

const serverURL = "http://tiffin.localhost"

// A caller is a client of the server.
type caller struct {
	api.SandboxServiceClient
	api.CommandServiceClient
	api.FileServiceClient
	api.SnapshotServiceClient
	api.VolumeServiceClient

	// persistent makes it repeat a call that a fault has cut short.
	persistent bool
	// repeats counts those, and lostCreates the creates among them.
	repeats, lostCreates atomic.Int64
}

func newCaller(client connect.HTTPClient) *caller {
	return &caller{
		SandboxServiceClient: api.NewSandboxServiceClient(client, serverURL), CommandServiceClient: api.NewCommandServiceClient(client, serverURL),
		FileServiceClient: api.NewFileServiceClient(client, serverURL), SnapshotServiceClient: api.NewSnapshotServiceClient(client, serverURL),
		VolumeServiceClient: api.NewVolumeServiceClient(client, serverURL),
	}
}

// classOf returns the class that the server gave an error, or "".
func classOf(err error) string {
	if err, ok := errors.AsType[*connect.Error](err); ok {
		return err.Meta().Get("Tiffin-Error")
	}
	return ""
}

// try makes a call until the server gives an answer other than "try again later".
func (c *caller) try(ctx context.Context, what string, call func() error) error {
	for {
		err := call()
		if err == nil {
			return nil
		}
		if !c.persistent || ctx.Err() != nil || connect.IsWireError(err) && classOf(err) != "unavailable" {
			return fmt.Errorf("%s: %w", what, err)
		}
		c.repeats.Add(1)
		time.Sleep(10 * time.Millisecond)
	}
}

// live takes a sandbox through its life, and checks that all that the server
// acknowledges has happened, once. Every eighth life goes on in a snapshot.
func (c *caller) live(ctx context.Context, n int) error {
	id, err := c.create(ctx, "")
	if err != nil {
		return err
	}
	note := fmt.Sprintln("life", n)
	err = c.try(ctx, "write", func() error {
		return errOf(c.WriteFiles(ctx, &v1.WriteFilesRequest{SandboxId: id, Files: []*v1.File{{Path: "note", Data: []byte(note)}}}))
	})
	if err == nil {
		err = c.echo(ctx, id, sequence(1<<(n%16)))
	}
	if err == nil && n%8 == 0 {
		id, err = c.moveOn(ctx, id, fmt.Sprint("life-", n))
	}
	if err == nil {
		err = c.expect(ctx, id, "cat note runs", note+"ran\n")
	}
	if err != nil {
		return fmt.Errorf("life %d: %w", n, err)
	}
	return c.kill(ctx, id)
}

func (c *caller) create(ctx context.Context, image string) (id string, err error) {
	err = c.try(ctx, "create", func() error {
		res, err := c.Create(ctx, &v1.CreateRequest{Image: image})
		if id = res.GetSandbox().GetId(); err != nil {
			c.lostCreates.Add(1)
		}
		return err
	})
	return id, err
}

func (c *caller) kill(ctx context.Context, id string) error {
	if err := c.try(ctx, "kill", func() error { return c.killOnce(ctx, id) }); err != nil {
		return err
	}
	err := c.try(ctx, "get", func() error { return errOf(c.Get(ctx, &v1.GetRequest{SandboxId: id})) })
	if class := classOf(err); class != "lost" && class != "not_found" {
		return errors.Join(fmt.Errorf("sandbox %s outlived its kill", id), err)
	}
	return nil
}

func (c *caller) killOnce(ctx context.Context, id string) error {
	_, err := c.Kill(ctx, &v1.KillRequest{SandboxId: id})
	return c.unlessRepeated(err, "not_found")
}

// unlessRepeated drops an error that only says that an earlier attempt worked.
func (c *caller) unlessRepeated(err error, class string) error {
	if c.persistent && classOf(err) == class {
		return nil
	}
	return err
}

// echo runs a command that copies its input and notes that it ran. After a fault it
// goes on from the output that it has.
func (c *caller) echo(ctx context.Context, id string, input []byte) error {
	command := &v1.Command{Id: "echo", Script: "echo ran >>runs; cat; exit 7", Stdin: input}
	var output []byte
	var exit *v1.Exit
	err := c.try(ctx, "exec", func() error {
		stream, err := c.Exec(ctx, &v1.ExecRequest{SandboxId: id, Command: command, Offset: int64(len(output))})
		if err != nil {
			return err
		}
		defer stream.Close()
		for stream.Receive() {
			event := stream.Msg().Event
			if output, exit = append(output, event.GetOutput().GetData()...), event.GetExit(); exit != nil {
				return nil
			}
		}
		return errors.Join(stream.Err(), errors.New("no exit came"))
	})
	if err == nil && (!bytes.Equal(output, input) || exit.ExitCode != 7) {
		return fmt.Errorf("%d bytes came back as %d, with %v", len(input), len(output), exit)
	}
	return err
}

// moveOn replaces a sandbox with one that starts from its snapshot.
func (c *caller) moveOn(ctx context.Context, id, name string) (next string, err error) {
	err = c.try(ctx, "snapshot", func() error {
		return c.unlessRepeated(errOf(c.CreateSnapshot(ctx, &v1.CreateSnapshotRequest{SandboxId: id, Name: name})), "exists")
	})
	if err == nil {
		err = c.kill(ctx, id)
	}
	if err == nil {
		next, err = c.create(ctx, name)
	}
	if err != nil {
		return "", err
	}
	return next, c.try(ctx, "remove the snapshot", func() error {
		return c.unlessRepeated(errOf(c.RemoveSnapshot(ctx, &v1.RemoveSnapshotRequest{Snapshot: name})), "not_found")
	})
}

// expect checks the output of a script that changes nothing.
func (c *caller) expect(ctx context.Context, id, script, want string) error {
	var res *v1.RunResponse
	err := c.try(ctx, script, func() (err error) {
		res, err = c.Run(ctx, &v1.RunRequest{SandboxId: id, Command: &v1.Command{Script: script}})
		return err
	})
	if err == nil && res.Stdout != want {
		return fmt.Errorf("%s: got %.200q and %q, want %.200q", script, res.Stdout, strings.TrimSpace(res.Stderr), want)
	}
	return err
}

// sequence returns n lines, of which none could pass for another.
func sequence(n int) (text []byte) {
	for i := range n {
		text = append(strconv.AppendInt(text, int64(i), 10), '\n')
	}
	return text
}

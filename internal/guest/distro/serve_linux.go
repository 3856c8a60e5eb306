package distro

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path"
	"slices"

	"github.com/tiffin-sandbox/tiffin/internal/cgroup"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/guest/jail"
)

// The folders of a home.
const (
	homesDir     = Root + "/homes"
	sandboxesDir = "sandboxes"
	imagesDir    = "images"
	volumesDir   = "volumes"
	trashDir     = "trash"
)

// Commands are the guest's subcommands that this package provides.
var Commands = map[string]func(args []string) error{
	CmdServe:     func([]string) error { return serve() },
	CmdKeepAlive: func([]string) error { return keepAlive() },
	CmdInstall:   install,
}

// A call is a request that is being answered.
type call struct {
	Request
	input io.Reader // what follows the request
	guest jail.Guest
	ids   jail.IDs

	reply Reply
	conn  net.Conn // to a sandbox's guest, if the host is to be joined to one
}

func serve() error {
	input := bufio.NewReader(os.Stdin)
	c := &call{input: input}
	line, err := input.ReadBytes('\n')
	if err = errors.Join(err, json.Unmarshal(line, &c.Request)); err != nil {
		return fmt.Errorf("read the request: %w", err)
	}
	if err := c.do(context.Background()); err != nil {
		c.reply = Reply{Code: fault.Code(err), Error: err.Error()}
	} else if c.conn != nil {
		c.reply.Unkept = !isKeptAlive()
	}
	text, err := json.Marshal(c.reply)
	if err != nil {
		return err
	}
	if _, err := fmt.Printf("%s%s\n", Magic, text); err != nil {
		return err
	}
	if c.conn == nil {
		return nil
	}

	go func() {
		_, _ = io.Copy(c.conn, input)
		_ = c.conn.Close()
	}()
	// Whatever the error, the host sees only that the stream has ended.
	_, _ = io.Copy(os.Stdout, c.conn)
	return nil
}

func (c *call) do(ctx context.Context) (err error) {
	if c.guest.Path, err = os.Executable(); err != nil {
		return err
	}
	if c.ids, err = jail.FindIDs(); err != nil {
		return err
	}
	switch c.Op {
	case Create:
		return c.create(ctx)
	case Start:
		return c.start(ctx)
	case Stop:
		return jail.Stop(ctx, c.path(sandboxesDir, c.Name))
	case Measure:
		return c.measure(ctx)
	case Dial:
		c.conn, err = jail.Dial(ctx, c.path(sandboxesDir, c.Name))
		return err
	case List:
		return c.list(sandboxesDir)
	case Destroy:
		return jail.Destroy(ctx, c.path(sandboxesDir, c.Name), c.path(trashDir), c.program)
	case Unpack:
		return c.unpack(ctx)
	case Prune:
		return c.prune(ctx)
	case CreateVolume:
		return c.createVolume()
	case Volumes:
		return c.list(volumesDir)
	case RemoveVolume:
		return c.removeVolume(ctx)
	}
	return fault.Unsupported.Errorf("unknown request %q: "+
		"use a guest from the same release of Tiffin (check TIFFIN_GUEST)", c.Op)
}

func (c *call) path(parts ...string) string { return path.Join(homesDir, c.Home, path.Join(parts...)) }

func (c *call) program() (jail.Guest, error) { return c.guest, nil }

func (c *call) create(ctx context.Context) error {
	if !jail.KernelAtLeast(5, 12) {
		return fault.Unavailable.Errorf("it needs Linux 5.12 or later: " +
			"run `wsl --update`, and look for a custom kernel in .wslconfig")
	}
	for _, key := range append([]string{c.Image}, c.Layers...) {
		if !c.take(key) {
			c.reply.Missing = append(c.reply.Missing, key)
		}
	}
	if len(c.reply.Missing) > 0 {
		return nil
	}
	if err := os.MkdirAll(c.path(sandboxesDir), 0o700); err != nil {
		return err
	}
	if err := c.launch(ctx); err != nil {
		return err
	}
	return os.Symlink(c.Image, c.path(sandboxesDir, c.Name, imageLink))
}

// start boots a sandbox again, on the image that it had.
func (c *call) start(ctx context.Context) (err error) {
	c.Image, err = os.Readlink(c.path(sandboxesDir, c.Name, imageLink))
	if err != nil {
		return fault.Classify(err)
	}
	return c.launch(ctx)
}

func (c *call) launch(ctx context.Context) error {
	plan := jail.Plan{
		Restart:  c.Op == Start,
		ID:       c.Name,
		Dir:      c.path(sandboxesDir, c.Name),
		Disk:     c.Limits.Disk,
		InMemory: c.InMemory,
		Layers: []jail.Source{
			{Path: c.path(imagesDir, c.Image, scaffoldLayer)},
			{Path: c.path(imagesDir, c.Image, filesLayer)},
		},
		Limits: cgroup.Limits{Memory: c.Limits.Memory, CPUs: c.Limits.CPUs, PIDs: c.Limits.PIDs},
	}
	for _, key := range c.Layers {
		plan.Layers = slices.Insert(plan.Layers, 0, jail.Source{Path: c.path(imagesDir, key, filesLayer)})
	}
	plan.Stacked, plan.Inherited = len(c.Layers), c.Inherited
	for _, m := range c.Mounts {
		bind := jail.Bind{Source: jail.Source{Path: c.path(volumesDir, m.Volume, volumeData)}, Target: m.Target}
		bind.SubPath = m.SubPath
		if m.Writable {
			bind.Access = jail.Writable
		}
		plan.Binds = append(plan.Binds, bind)
	}
	conn, report, err := jail.Launch(ctx, c.guest, plan)
	if err != nil {
		return err
	}
	c.conn = conn
	c.reply.Gaps = report.Gaps()
	c.reply.InMemory = report.InMemory
	return nil
}

func (c *call) measure(ctx context.Context) (err error) {
	sizes := func(dir string, names []string) (map[string]int64, error) {
		dirs := make(map[string]string, len(names))
		for _, name := range names {
			dirs[name] = c.path(dir, name)
		}
		return jail.Measure(ctx, dirs, c.program)
	}
	if c.reply.SandboxSizes, err = sizes(sandboxesDir, c.Sandboxes); err != nil {
		return err
	}
	c.reply.VolumeSizes, err = sizes(volumesDir, c.Request.Volumes)
	return err
}

func (c *call) list(dir string) error {
	entries, err := os.ReadDir(c.path(dir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			running := jail.Running(c.path(dir, entry.Name()))
			c.reply.Entries = append(
				c.reply.Entries,
				Entry{Name: entry.Name(), Running: running, CreatedAt: info.ModTime()},
			)
		}
	}
	return err
}

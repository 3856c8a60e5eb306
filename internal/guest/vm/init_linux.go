package vm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/guest/jail"
)

// Where things are in the machine, out of the jail's sight.
const (
	imageDisk   = "/image"
	scratchDisk = "/scratch"
	scaffoldDir = scratchDisk + "/scaffold"
	jailDir     = scratchDisk + "/jail"
)

// Commands are the guest's subcommands that this package provides.
var Commands = map[string]func(args []string) error{
	Command: func([]string) error { return runAndStop() },
	"-q":    modprobe,
}

func runAndStop() error {
	var root unix.Statfs_t
	err := unix.Statfs("/", &root)
	if err != nil || os.Getpid() != 1 || root.Type != unix.TMPFS_MAGIC && root.Type != unix.RAMFS_MAGIC {
		return errors.New("only a virtual machine's kernel runs this command")
	}
	fmt.Printf("\n%s%s\n", ExitPrefix, strings.ReplaceAll(run().Error(), "\n", "; "))
	// This waits until the line has left the console.
	_ = unix.IoctlSetInt(unix.Stdout, unix.TCSBRK, 1)
	unix.Sync()
	// On x86 only a restart ends Firecracker.
	return unix.Reboot(unix.LINUX_REBOOT_CMD_RESTART)
}

// run is the whole life of the machine. Its error is why it ended.
func run() error {
	if err := prepare(); err != nil {
		return err
	}
	listener, err := listen()
	if err != nil {
		return fmt.Errorf("listen on vsock: %w: %s", err, missingDriver("VIRTIO_VSOCKETS"))
	}
	host, err := dialHost()
	if err != nil {
		return fmt.Errorf("reach its creator over vsock: %w", err)
	}
	var plan Plan
	if receive(host, &plan) != nil {
		return errors.New("its creator went away")
	}
	guest, report, err := launch(plan)
	if err != nil {
		return err
	}
	if send(host, Report{Missing: report.Missing}) != nil {
		return errors.New("its creator went away")
	}
	go join(host, guest)
	go serve(listener)
	return awaitEnd()
}

func launch(plan Plan) (io.ReadWriteCloser, jail.Report, error) {
	if err := errors.Join(setClock(plan.Now), addEntropy(plan.Seed), flushPromptly()); err != nil {
		return nil, jail.Report{}, err
	}
	if !plan.Restart {
		if err := writeScaffold(); err != nil {
			return nil, jail.Report{}, err
		}
	}
	return jail.Launch(context.Background(), jail.Guest{Path: "/" + Program}, jail.Plan{
		ID:      plan.ID,
		Dir:     jailDir,
		Limits:  plan.Limits,
		Disk:    plan.Disk,
		Restart: plan.Restart,
		Layers: []jail.Source{
			{Path: scaffoldDir, Callers: true},
			{Path: path.Join(imageDisk, ImageDir), Callers: true},
		},
	})
}

// writeScaffold writes the layer that every sandbox has on top of its image.
func writeScaffold() error {
	var errs []error
	for _, entry := range jail.Scaffold() {
		name := path.Join(scaffoldDir, entry.Name)
		if entry.Mode.IsDir() {
			errs = append(errs, os.MkdirAll(name, 0o755), os.Chmod(name, entry.Mode))
		} else {
			errs = append(errs, os.WriteFile(name, []byte(entry.Content), entry.Mode))
		}
	}
	return errors.Join(errs...)
}

// serve joins each of the host's connections to a new one to the jail.
func serve(listener int) {
	for {
		host, err := accept(listener)
		if err != nil {
			time.Sleep(10 * time.Millisecond)
			continue
		}
		if guest, err := jail.Dial(context.Background(), jailDir); err == nil {
			go join(host, guest)
		} else if !errors.Is(err, fault.Lost) {
			// After an error of class Lost, the host is to see the machine stop instead.
			_ = host.Close()
		}
	}
}

// join copies both ways until a side ends, and then closes both.
func join(a, b io.ReadWriteCloser) {
	pass := func(to, from io.ReadWriteCloser) {
		_, _ = io.Copy(to, from)
		_, _ = a.Close(), b.Close()
	}
	go pass(a, b)
	pass(b, a)
}

// awaitEnd returns why the jail's guest ended. It sleeps on a silent connection.
func awaitEnd() error {
	for {
		switch conn, err := jail.Dial(context.Background(), jailDir); {
		case errors.Is(err, fault.Lost):
			return err
		case err != nil:
			time.Sleep(10 * time.Millisecond)
		default:
			_, _ = io.Copy(io.Discard, conn)
			_ = conn.Close()
		}
	}
}

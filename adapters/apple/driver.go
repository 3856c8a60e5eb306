package apple

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tiffin-sandbox/tiffin/adapters/images"
	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/program"
	"github.com/tiffin-sandbox/tiffin/internal/safetext"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

const (
	namePrefix = "tiffin-"
	labelOwner = "tiffin.owner"

	sandboxesDir = "sandboxes"
)

// An appleDriver's sandbox is a container, and a folder of the files that it shares.
type appleDriver struct {
	host   driver.Host
	cli    program.Program
	images images.Store
	dir    string
	owner  string // tells this state folder's containers from others
}

func (d *appleDriver) Dial(ctx context.Context, id string) (io.ReadWriteCloser, error) {
	stream, err := d.cli.Open(ctx, nil, wire.Magic, "exec", "--interactive", namePrefix+id, guestPath, "relay")
	if err == nil {
		return stream, nil
	}
	if !exited(err) {
		return nil, err
	}
	switch info, inspectErr := d.inspect(ctx, id); {
	case inspectErr != nil:
		return nil, inspectErr
	case !info.running():
		cause := cmp.Or(d.exitMessage(ctx, id), "its machine was stopped, or ran out of memory")
		return nil, fault.Lost.Errorf("%s", cause)
	}
	// The container may be about to stop.
	return nil, fault.Unavailable.Errorf("%s", explain("exec", err).Error())
}

// exitMessage returns the first line that a guest logged, which is why it ended.
func (d *appleDriver) exitMessage(ctx context.Context, id string) string {
	log, _ := d.call(ctx, "logs", namePrefix+id)
	line, _, _ := bytes.Cut(log, []byte("\n"))
	return safetext.Printable(program.Summary(line))
}

func (d *appleDriver) List(ctx context.Context) ([]driver.Status, error) {
	entries, err := os.ReadDir(filepath.Join(d.dir, sandboxesDir))
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	found := make(map[string]driver.Status)
	for _, entry := range entries {
		info, err := entry.Info()
		if err == nil && info.IsDir() {
			found[entry.Name()] = driver.Status{ID: entry.Name(), CreatedAt: info.ModTime()}
		}
	}
	list, err := d.containers(ctx, "list", "--all", "--format", "json")
	if err != nil {
		return nil, err
	}
	for _, c := range list {
		if id, ok := strings.CutPrefix(c.ID, namePrefix); ok && c.Configuration.Labels[labelOwner] == d.owner {
			found[id] = driver.Status{
				ID:        id,
				Running:   c.running(),
				CreatedAt: cmp.Or(found[id].CreatedAt, c.Status.StartedDate),
			}
		}
	}
	return slices.Collect(maps.Values(found)), nil
}

func (d *appleDriver) Destroy(ctx context.Context, id string) error {
	_, err := d.inspect(ctx, id)
	if err == nil {
		err = d.delete(ctx, id)
	}
	if err != nil && !errors.Is(err, fault.NotFound) {
		return err
	}
	return os.RemoveAll(d.sandboxDir(id))
}

// delete waits for a container that is stopping, which even --force refuses.
func (d *appleDriver) delete(ctx context.Context, id string) error {
	for deadline := time.Now().Add(d.cli.Timeout); ; time.Sleep(50 * time.Millisecond) {
		_, err := d.call(ctx, "delete", "--force", namePrefix+id)
		if !errors.Is(err, errStopping) || time.Now().After(deadline) {
			return err
		}
	}
}

// Prune makes the driver a driver.Pruner.
func (d *appleDriver) Prune(context.Context) error {
	return errors.Join(d.images.Unpin(d.host.Exists), d.images.Prune())
}

func (d *appleDriver) Close() error { return nil }

func (d *appleDriver) sandboxDir(id string) string { return filepath.Join(d.dir, sandboxesDir, id) }

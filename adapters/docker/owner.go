package docker

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/docker/docker/api/types/filters"
	"github.com/gofrs/flock"

	"github.com/tiffin-sandbox/tiffin/internal/atomicfile"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// The labels on what the driver makes.
const (
	labelOwner   = "tiffin.owner"   // the state folder, by ownerOf
	labelSandbox = "tiffin.sandbox" // a container's sandbox
	labelPIDs    = "tiffin.pids"    // a container's own limit on processes
	labelVolume  = "tiffin.volume"  // a volume's name in Tiffin
	labelToken   = "tiffin.token"   // the call that made a volume
	labelLayers  = "tiffin.layers"  // the snapshot's layers in an image
	labelGuest   = "tiffin.guest"   // marks a volume that holds the guest
)

const ownerLength = 12

// ownerOf returns the random name that a state folder has on every daemon. Its
// path would not do: two machines that share a daemon would sweep each other's
// sandboxes away.
func ownerOf(ctx context.Context, home string) (string, error) {
	path := filepath.Join(home, name, "owner")
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		data, err = makeOwner(ctx, path)
	}
	if err != nil {
		return "", fmt.Errorf("name the state folder: %w", err)
	}
	owner := strings.TrimSpace(string(data))
	if len(owner) != ownerLength {
		return "", fault.Invalid.Errorf("%s is damaged: "+
			"write the label %s of your containers and volumes to it, or delete it", path, labelOwner)
	}
	return owner, nil
}

func makeOwner(ctx context.Context, path string) ([]byte, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(path + ".lock")
	if _, err := lock.TryLockContext(ctx, 5*time.Millisecond); err != nil {
		return nil, err
	}
	defer lock.Close()
	if data, err := os.ReadFile(path); !errors.Is(err, fs.ErrNotExist) {
		return data, err
	}
	data := []byte(strings.ToLower(rand.Text()[:ownerLength]) + "\n")
	return data, atomicfile.WriteDurably(path, data, 0o600)
}

// owned selects what this state folder has made.
func (d *dockerDriver) owned() filters.Args {
	return filters.NewArgs(filters.Arg("label", labelOwner+"="+d.owner))
}

package jail

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/tiffin-sandbox/tiffin/internal/guest/changes"
)

const taskMeasure = "measure"

// Measure returns the disk space that each of some folders takes, whoever in a sandbox
// owns their files. It calls guest only if it needs that program to read them.
func Measure(ctx context.Context, dirs map[string]string, guest func() (Guest, error)) (map[string]int64, error) {
	if os.Geteuid() == 0 || len(dirs) == 0 {
		return treeSizes(ctx, dirs), ctx.Err()
	}
	program, err := guest()
	if err != nil {
		return nil, err
	}
	request, err := json.Marshal(dirs)
	if err != nil {
		return nil, err
	}
	reply, err := runForOutput(ctx, program, bytes.NewReader(request), taskMeasure)
	if err != nil {
		return nil, fmt.Errorf("measure the sandboxes' files: %w", err)
	}
	var sizes map[string]int64
	return sizes, json.Unmarshal(reply, &sizes)
}

// measure is the task behind Measure.
func measure([]string) error {
	var dirs map[string]string
	if err := json.NewDecoder(os.Stdin).Decode(&dirs); err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(treeSizes(context.Background(), dirs))
}

// treeSizes returns the size of each folder under its key, until ctx ends.
func treeSizes(ctx context.Context, dirs map[string]string) map[string]int64 {
	sizes := make(map[string]int64, len(dirs))
	for key, dir := range dirs {
		if ctx.Err() == nil {
			sizes[key] = changes.TreeSize(unix.AT_FDCWD, dir)
		}
	}
	return sizes
}

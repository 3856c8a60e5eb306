package kubernetes

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/tiffin-sandbox/tiffin/internal/atomicfile"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

const (
	// recordAnnotation holds core's record. It starts empty, so that the first
	// write is a swap like any other.
	recordAnnotation = "tiffin.sandbox/record"
	// creatorAnnotation says which Home made the pod.
	creatorAnnotation = "tiffin.sandbox/creator"

	// claimTime is how long other machines leave a pod with no record alone. It is
	// far longer than startTimeout, so that clocks need not agree.
	claimTime = time.Hour
)

func (c *cluster) ReadRecord(ctx context.Context, id string) ([]byte, error) {
	pod, err := c.pod(ctx, id)
	if err != nil {
		return nil, err
	}
	if pod.Annotations[recordAnnotation] == "" {
		return nil, fault.NotFound.Errorf("pod %s has no record", pod.Name)
	}
	return []byte(pod.Annotations[recordAnnotation]), nil
}

// SwapRecord tests the annotation and not the pod's version, which also changes
// with its status.
func (c *cluster) SwapRecord(ctx context.Context, id string, prev, next []byte) (bool, error) {
	path := "/metadata/annotations/" + strings.ReplaceAll(recordAnnotation, "/", "~1")
	patch, err := json.Marshal([]map[string]string{
		{"op": "test", "path": path, "value": string(prev)},
		{"op": "replace", "path": path, "value": string(next)},
	})
	if err != nil {
		return false, err
	}
	request := c.api.request(http.MethodPatch, pods).Name(podPrefix + id)
	err = do(ctx, request.SetHeader("Content-Type", string(types.JSONPatchType)).Body(patch), nil)
	// A failed test in a JSON patch is reported like any other bad patch.
	if errors.Is(err, fault.Invalid) {
		pod, readErr := c.pod(ctx, id)
		if readErr != nil || pod.Annotations[recordAnnotation] != string(prev) {
			return false, readErr
		}
	}
	return err == nil, err
}

// claimed reports whether another machine may still be creating pod. For a pod of
// this Home, core knows by its own lock. A pod that is being deleted needs no sweep,
// and a rollback may be about to give its name to a new one.
func (c *cluster) claimed(pod *corev1.Pod, now time.Time) bool {
	if pod.DeletionTimestamp != nil {
		return true
	}
	if c.settings.Registry != "" {
		return false // Replicas share their locks.
	}
	return pod.Annotations[recordAnnotation] == "" && pod.Annotations[creatorAnnotation] != c.creator &&
		now.Sub(pod.CreationTimestamp.Time) < claimTime
}

// identify returns a name that only the processes sharing home's locks have. The
// host's name tells apart replicas whose image came with a home. If two processes
// race to make the seed, the loser's pods pass for another machine's, which is safe.
func identify(home string) (string, error) {
	path := filepath.Join(home, name, "seed")
	seed, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		seed = []byte(rand.Text())
		err = errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), atomicfile.Write(path, seed, 0o600))
	}
	hostname, nameErr := os.Hostname()
	sum := sha256.Sum256([]byte(string(seed) + "\x00" + hostname + "\x00" + home))
	return hex.EncodeToString(sum[:12]), errors.Join(err, nameErr)
}

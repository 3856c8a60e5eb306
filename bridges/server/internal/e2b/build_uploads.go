package e2b

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"math"
	"net/http"
	"net/url"
	"os"
	"path"
	"strings"
	"sync/atomic"

	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/keyring"
	"github.com/tiffin-sandbox/tiffin/internal/build/steps"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

const (
	uploadPath    = "/templates/uploads/"
	uploadPurpose = "e2b-upload"
	// These bound what one key's builds have uploaded, and are still using.
	maxUploads     = 256
	maxUploadBytes = 2 << 30
)

// uploads are the archives that a key's builds copy from. The lock of its builds guards them.
type uploads struct {
	byHash map[string]*os.File
	files  []*os.File // also those that have been replaced, or are still arriving
	size   atomic.Int64
}

// add returns a new file, which goes with all the others, or with this process.
func (u *uploads) add(dir string) (*os.File, error) {
	if len(u.files) == maxUploads {
		return nil, fault.Limit.Errorf("this key's builds may have %d uploads: copy whole folders", maxUploads)
	}
	file, err := os.CreateTemp(dir, ".upload-")
	if err != nil {
		return nil, fault.DiskFull(err)
	}
	_ = os.Remove(file.Name()) // Windows removes it only once it is closed.
	u.files = append(u.files, file)
	return file, nil
}

func (u *uploads) clear() {
	for _, file := range u.files {
		_ = file.Close() // Nothing in it is wanted.
		_ = os.Remove(file.Name())
	}
	u.byHash, u.files = nil, nil
	u.size.Store(0)
}

// Write counts bytes that are about to be stored.
func (u *uploads) Write(p []byte) (int, error) {
	if u.size.Add(int64(len(p))) > maxUploadBytes {
		return 0, fault.Limit.Errorf("this key's builds have uploaded their limit of %d GiB", maxUploadBytes>>30)
	}
	return len(p), nil
}

// uploadLink says where to send the files of a COPY. That request has no API key.
func (h *Handler) uploadLink(c *call) error {
	hash := c.r.PathValue("hash")
	own := h.buildsOf(c.key)
	_, isPresent := own.uploads.byHash[hash]
	own.mu.Unlock()
	link := url.URL{Scheme: "http", Host: c.r.Host, Path: uploadPath + hash}
	if c.r.TLS != nil || c.r.Header.Get("X-Forwarded-Proto") == "https" {
		link.Scheme = "https"
	}
	link.RawQuery = "token=" + c.key.Token(uploadPurpose, hash)
	return c.reply(http.StatusCreated, map[string]any{"present": isPresent, "url": link.String()})
}

// uploader returns the key that gave out an upload's link.
func (h *Handler) uploader(r *http.Request) (*keyring.Key, string, error) {
	hash := strings.TrimPrefix(r.URL.Path, uploadPath)
	if key := h.opts.Keys.FindToken(uploadPurpose, hash, r.URL.Query().Get("token")); key != nil {
		return key, "", nil
	}
	return nil, "", errors.New("the upload's token is missing or wrong: build the template again")
}

func (h *Handler) receiveUpload(c *call) error {
	err := c.key.Tenant.AdmitStorage(c.ctx)
	if err != nil {
		return err
	}
	own := h.buildsOf(c.key)
	var file *os.File
	if own.tidy() == 0 {
		err = fault.NotFound.Errorf("no build is waiting for these files")
	} else {
		file, err = own.uploads.add(c.key.Tenant.SpoolDir())
	}
	own.mu.Unlock()
	if err != nil {
		return err
	}
	if _, err := io.Copy(io.MultiWriter(&own.uploads, file), c.r.Body); err != nil {
		return fault.DiskFull(err)
	}

	own.mu.Lock()
	if own.uploads.byHash == nil {
		own.uploads.byHash = make(map[string]*os.File)
	}
	own.uploads.byHash[c.r.PathValue("hash")] = file
	own.mu.Unlock()
	return c.reply(http.StatusOK, nil)
}

// uploadedTree returns what a COPY names in an upload. As on E2B, a source that has a glob
// stands for the folder before that.
func (own *builds) uploadedTree(ctx context.Context, hash, source string) steps.Tree {
	root := path.Join("/", source)
	if at := strings.IndexAny(root, "*?[{"); at >= 0 {
		root = path.Dir(root[:at] + "x")
	}
	walk := func(visit steps.Visit) error {
		own.mu.Lock()
		file := own.uploads.byHash[hash]
		own.mu.Unlock()
		if file == nil {
			return fault.NotFound.Errorf("the files of %.200q were not uploaded", source)
		}
		fromRoot := func(name string) (string, bool) {
			rest, isWithin := strings.CutPrefix(path.Join("/", name)+"/", strings.TrimSuffix(root, "/")+"/")
			return path.Clean(rest), isWithin
		}
		archive := io.NewSectionReader(file, 0, math.MaxInt64)
		return steps.WalkArchive(ctx, archive, func(header *tar.Header, content io.Reader) error {
			var isWithin bool
			if header.Name, isWithin = fromRoot(header.Name); !isWithin {
				return nil
			}
			if header.Typeflag == tar.TypeLink {
				header.Linkname, _ = fromRoot(header.Linkname)
			}
			return visit(header, content)
		})
	}
	return steps.Tree{Name: path.Base(root), Walk: walk}
}

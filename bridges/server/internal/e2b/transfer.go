package e2b

import (
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/safetext"
)

const (
	metadataHeader = "X-Metadata-"
	// maxUploaded bounds the files of one request, and maxPath each one's name.
	maxUploaded = 10_000
	maxPath     = 4096
	// maxMetadata bounds an upload's metadata, which the reply repeats for each file.
	maxMetadata = 8 << 10
)

// download answers with a file, as nothing that a browser would show or run.
func download(c *call) error {
	query := c.r.URL.Query()
	a, err := c.actAs(query.Get("username"))
	if err != nil {
		return err
	}
	name := a.resolve(query.Get("path"))
	file, err := a.files.Open(c.ctx, name)
	if errors.Is(err, core.ErrPermission) && strings.HasPrefix(name, "/proc/") {
		file, err = readThroughCommand(c, name)
	}
	if err != nil {
		return err
	}
	defer file.Close()
	c.w.Header().Set("Content-Type", "application/octet-stream")
	disposition := mime.FormatMediaType("attachment", map[string]string{"filename": path.Base(name)})
	c.w.Header().Set("Content-Disposition", disposition)
	if _, err := io.Copy(c.w, file); err != nil {
		return &lateError{err, true}
	}
	return nil
}

// readThroughCommand reads a file of /proc, which the guest itself never opens for a client.
func readThroughCommand(c *call, name string) (io.ReadCloser, error) {
	const timeout = 30 * time.Second
	res, err := c.sb.Commands.Run(c.ctx, core.Command{Args: []string{"cat", name}, User: superuser, Timeout: timeout})
	if err != nil {
		return nil, err
	}
	if res.ExitCode != 0 || res.StdoutDropped > 0 {
		return nil, fault.Invalid.Errorf("%s cannot be read whole: %.200s", name, safetext.Printable(res.Stderr))
	}
	return io.NopCloser(strings.NewReader(res.Stdout)), nil
}

type uploaded struct {
	Name     string            `json:"name"`
	Path     string            `json:"path"`
	Type     string            `json:"type"`
	Metadata map[string]string `json:"metadata,omitempty"`
}

func upload(c *call) error {
	query := c.r.URL.Query()
	a, err := c.actAs(query.Get("username"))
	if err != nil {
		return err
	}
	metadata := make(map[string]string)
	for name, values := range c.r.Header {
		if key, ok := strings.CutPrefix(name, metadataHeader); ok {
			metadata[strings.ToLower(key)] = values[0]
		}
	}
	if sizeOf(metadata) > maxMetadata {
		return fault.Invalid.Errorf("the metadata is over %d KiB: keep it in a file", maxMetadata>>10)
	}
	written := []uploaded{}
	err = eachFile(c.r.Header, c.r.Body, query.Get("path"), func(name string, data io.Reader) error {
		name = a.resolve(name)
		written = append(written, uploaded{path.Base(name), name, "file", metadata})
		return a.write(c.ctx, name, data, metadata)
	})
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, written)
}

// write makes or replaces a file, for the user and with only this metadata.
func (a *actor) write(ctx context.Context, name string, data io.Reader, metadata map[string]string) error {
	if err := a.mkdir(ctx, path.Dir(name)); err != nil {
		return err
	}
	if err := a.files.WriteFrom(ctx, name, data, core.WriteOptions{}); err != nil {
		return err
	}
	if err := a.files.Chown(ctx, name, a.name); err != nil {
		return err
	}
	if len(metadata) == 0 { // a file that was written in place keeps what it had
		if stale, err := a.files.Attrs(ctx, metadataAttrs, name); err != nil || stale[0] == nil {
			return err
		}
	}
	return a.files.SetAttrs(ctx, name, metadataAttrs, metadata)
}

// eachFile gives write the files in an upload's body: the one at name, or with no name
// those that a form names.
func eachFile(header http.Header, body io.Reader, name string, write func(name string, data io.Reader) error) error {
	switch encoding := header.Get("Content-Encoding"); strings.ToLower(encoding) {
	case "", "identity":
	case "gzip":
		unzipped, err := gzip.NewReader(body)
		if err != nil {
			return errBody(err)
		}
		body = unzipped
	default:
		return fault.Invalid.Errorf("the upload's encoding %.40q is not gzip", encoding)
	}
	kind, params, _ := mime.ParseMediaType(header.Get("Content-Type"))
	switch {
	case kind == "multipart/form-data":
		return eachPart(multipart.NewReader(body, params["boundary"]), name, write)
	case kind != "application/octet-stream":
		return fault.Invalid.Errorf("send an upload as multipart/form-data or application/octet-stream")
	case name == "":
		return errNoPath
	}
	return write(name, blamed{body})
}

func eachPart(form *multipart.Reader, only string, write func(name string, data io.Reader) error) error {
	for count := 0; ; count++ {
		part, err := form.NextRawPart()
		switch {
		case err == io.EOF && count > 0: // not errors.Is: a form that is cut short wraps io.EOF
			return nil
		case err != nil:
			return errBody(err)
		case only != "" && count > 0:
			return fault.Invalid.Errorf("an upload to one path has several files: leave the path out of the URL")
		case count == maxUploaded:
			return fault.Invalid.Errorf("an upload has more than %d files: split it", maxUploaded)
		}
		// Part.FileName would drop the folders.
		_, params, _ := mime.ParseMediaType(part.Header.Get("Content-Disposition"))
		name := cmp.Or(only, params["filename"])
		if params["name"] != "file" || name == "" || len(name) > maxPath {
			return fault.Invalid.Errorf(
				`each part of an upload must be named "file", and have a path as its filename or in the URL`)
		}
		if err := write(name, blamed{part}); err != nil {
			return err
		}
	}
}

// blamed is a reader whose errors are the client's fault.
type blamed struct{ io.Reader }

func (b blamed) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = errBody(err)
	}
	return n, err
}

// errBody does not wrap its cause, which may be an io.EOF that is no clean end.
func errBody(cause error) error {
	return fault.Invalid.Errorf("the upload is empty, damaged or cut short: %s", cause.Error())
}

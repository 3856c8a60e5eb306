package workload

import (
	"archive/tar"
	"context"
	"io"
	"path"

	"github.com/tiffin-sandbox/tiffin/core/internal/link"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

type files struct {
	*Workload
}

func (f files) Stat(ctx context.Context, req wire.StatRequest) (wire.FileInfo, error) {
	return link.Do(ctx, f.Link, wire.Stat, req)
}

func (f files) List(ctx context.Context, dir wire.Target) ([]wire.FileInfo, error) {
	return link.Do(ctx, f.Link, wire.List, dir)
}

func (f files) Glob(ctx context.Context, req wire.GlobRequest) (wire.GlobReply, error) {
	return link.Do(ctx, f.Link, wire.Glob, req)
}

func (f files) Search(ctx context.Context, req wire.SearchRequest) (wire.SearchReply, error) {
	return link.Do(ctx, f.Link, wire.Search, req)
}

func (f files) Attrs(ctx context.Context, req wire.AttrsRequest) ([][]wire.Attr, error) {
	return link.Do(ctx, f.Link, wire.Attrs, req)
}

func (f files) Home(ctx context.Context, user wire.Target) (wire.Text, error) {
	return link.Do(ctx, f.Link, wire.Home, user)
}

func (f files) Pack(ctx context.Context, src wire.Target, archive control.Download) error {
	return link.Download(ctx, f.Link, wire.Pack, src, func(call *link.Call) error {
		err := call.Err(archive.Receive(call.Body()))
		if archive.CanRestart != nil && !archive.CanRestart() {
			return link.Final(err)
		}
		return err
	})
}

func (f files) Mkdir(ctx context.Context, dir wire.Target) error {
	if err := f.AdmitWrite(ctx); err != nil {
		return err
	}
	_, err := link.Do(ctx, f.Link, wire.Mkdir, dir)
	f.recordChange(err, control.EventMkdir, dir, "")
	return err
}

func (f files) Move(ctx context.Context, req wire.MoveRequest) error {
	_, err := link.Do(ctx, f.Link, wire.Move, req)
	f.recordChange(err, control.EventMove, req.Target, f.abs(string(req.To)))
	return err
}

func (f files) Remove(ctx context.Context, req wire.RemoveRequest) error {
	_, err := link.Do(ctx, f.Link, wire.Remove, req)
	f.recordChange(err, control.EventRemove, req.Target, "")
	return err
}

func (f files) Chmod(ctx context.Context, req wire.ChmodRequest) error {
	_, err := link.Do(ctx, f.Link, wire.Chmod, req)
	f.recordChange(err, control.EventChmod, req.Target, req.Mode.String())
	return err
}

func (f files) Chown(ctx context.Context, req wire.ChownRequest) error {
	_, err := link.Do(ctx, f.Link, wire.Chown, req)
	f.recordChange(err, control.EventChown, req.Target, req.Owner)
	return err
}

func (f files) SetAttrs(ctx context.Context, req wire.SetAttrsRequest) error {
	_, err := link.Do(ctx, f.Link, wire.SetAttrs, req)
	f.recordChange(err, control.EventAttrs, req.Target, string(req.Prefix))
	return err
}

func (f files) Edit(ctx context.Context, req wire.EditRequest) (wire.EditReply, error) {
	if err := f.AdmitWrite(ctx); err != nil {
		return wire.EditReply{}, err
	}
	reply, err := link.Do(ctx, f.Link, wire.Edit, req)
	f.recordChange(err, control.EventEdit, req.Target, "")
	return reply, err
}

func (f files) Write(ctx context.Context, req wire.WriteRequest, content control.Upload) error {
	if err := f.AdmitWrite(ctx); err != nil {
		return err
	}
	err := link.Upload(ctx, f.Link, wire.Write, req, content.Send, content.Rewind)
	f.recordChange(err, control.EventWrite, req.Target, "")
	return err
}

func (f files) WriteAll(ctx context.Context, user string, batch []control.File) error {
	if err := f.AdmitWrite(ctx); err != nil {
		return err
	}
	req := wire.UnpackRequest{Target: wire.Target{Path: ".", User: user}, Batch: true}
	send := func(w io.Writer) error { return writeArchive(w, batch) }
	err := link.Upload(ctx, f.Link, wire.Unpack, req, send, nil)

	events := make([]control.Event, len(batch))
	for i, file := range batch {
		events[i] = control.Event{Kind: control.EventWrite, Path: f.abs(file.Path), User: user}
	}
	f.Trail.RecordOutcome(err, events...)
	return err
}

func (f files) SaveResult(ctx context.Context, req wire.SaveResultRequest, data []byte) error {
	if err := f.AdmitWrite(ctx); err != nil {
		return err
	}
	send := func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	}
	return link.Upload(ctx, f.Link, wire.SaveResult, req, send, nil)
}

func (f files) Unpack(ctx context.Context, dst wire.UnpackRequest, archive control.Upload, source string) error {
	if err := f.AdmitWrite(ctx); err != nil {
		return err
	}
	err := link.Upload(ctx, f.Link, wire.Unpack, dst, archive.Send, archive.Rewind)
	f.recordChange(err, control.EventCopy, dst.Target, source)
	return err
}

// recordChange adds a change, or the attempt at one, to the audit trail.
func (f files) recordChange(outcome error, kind string, file wire.Target, detail string) {
	event := control.Event{Kind: kind, Path: f.abs(string(file.Path)), User: file.User, Detail: detail}
	f.Trail.RecordOutcome(outcome, event)
}

// abs returns a path as the audit trail shows it.
func (f files) abs(name string) string {
	if path.IsAbs(name) {
		return name
	}
	return path.Join(f.Workdir, name)
}

// writeArchive writes a batch of files as a tar archive.
func writeArchive(w io.Writer, batch []control.File) error {
	archive := tar.NewWriter(w)
	for _, file := range batch {
		header := &tar.Header{
			Typeflag: tar.TypeReg,
			Name:     file.Path,
			Size:     int64(len(file.Data)),
			Mode:     int64(wire.UnixMode(file.Mode)),
		}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if _, err := archive.Write(file.Data); err != nil {
			return err
		}
	}
	return archive.Close()
}

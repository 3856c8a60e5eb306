package remote

import (
	"context"
	"errors"
	"io"
	"io/fs"

	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/relay"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// maxBatch is how many bytes of files go in one message.
const maxBatch = 1 << 20

// fileCalls is a control.Files on a server.
type fileCalls struct{ target }

func (f fileCalls) Stat(ctx context.Context, req wire.StatRequest) (wire.FileInfo, error) {
	return ask(ctx, f.target, relay.Stat, req)
}

func (f fileCalls) List(ctx context.Context, req wire.Target) ([]wire.FileInfo, error) {
	return ask(ctx, f.target, relay.ListDir, req)
}

func (f fileCalls) Glob(ctx context.Context, req wire.GlobRequest) (wire.GlobReply, error) {
	return ask(ctx, f.target, relay.Glob, req)
}

func (f fileCalls) Search(ctx context.Context, req wire.SearchRequest) (wire.SearchReply, error) {
	return ask(ctx, f.target, relay.Search, req)
}

func (f fileCalls) Attrs(ctx context.Context, req wire.AttrsRequest) ([][]wire.Attr, error) {
	return ask(ctx, f.target, relay.Attrs, req)
}

func (f fileCalls) Home(ctx context.Context, req wire.Target) (wire.Text, error) {
	return ask(ctx, f.target, relay.Home, req)
}

func (f fileCalls) Edit(ctx context.Context, req wire.EditRequest) (wire.EditReply, error) {
	return ask(ctx, f.target, relay.EditFile, req)
}

func (f fileCalls) Mkdir(ctx context.Context, req wire.Target) error {
	return tell(ctx, f.target, relay.Mkdir, req)
}

func (f fileCalls) Move(ctx context.Context, req wire.MoveRequest) error {
	return tell(ctx, f.target, relay.Move, req)
}

func (f fileCalls) Remove(ctx context.Context, req wire.RemoveRequest) error {
	return tell(ctx, f.target, relay.Remove, req)
}

func (f fileCalls) Chmod(ctx context.Context, req wire.ChmodRequest) error {
	return tell(ctx, f.target, relay.Chmod, req)
}

func (f fileCalls) Chown(ctx context.Context, req wire.ChownRequest) error {
	return tell(ctx, f.target, relay.Chown, req)
}

func (f fileCalls) SetAttrs(ctx context.Context, req wire.SetAttrsRequest) error {
	return tell(ctx, f.target, relay.SetAttrs, req)
}

func (f fileCalls) Open(ctx context.Context, req wire.ReadRequest) (io.ReadCloser, error) {
	return download(ctx, f.target, relay.Open, req)
}

func (f fileCalls) Pack(ctx context.Context, src wire.Target, archive control.Download) error {
	call := begin(ctx, f.target, relay.Pack, src)
	defer call.close()
	for {
		body := call.body()
		err := archive.Receive(body)
		if err == nil { // An archive's reader may stop before its end, and so miss a failure.
			_, err = io.Copy(io.Discard, body)
		}
		if !errors.Is(err, relay.ErrBroken) || archive.CanRestart != nil && !archive.CanRestart() {
			return err
		}
	}
}

func (f fileCalls) Write(ctx context.Context, req wire.WriteRequest, content control.Upload) error {
	return upload(ctx, f.target, relay.Write, req, content)
}

func (f fileCalls) Unpack(ctx context.Context, dst wire.UnpackRequest, archive control.Upload, source string) error {
	return upload(ctx, f.target, relay.Unpack, relay.UnpackRequest{To: dst, Source: source}, archive)
}

func (f fileCalls) SaveResult(ctx context.Context, req wire.SaveResultRequest, data []byte) error {
	return tell(ctx, f.target, relay.SaveResult, relay.SaveResultRequest{To: req, Data: data})
}

// WriteAll sends small files in batches and each large one alone, all in their order.
func (f fileCalls) WriteAll(ctx context.Context, user string, files []control.File) error {
	for len(files) > 0 {
		batch := takeBatch(files)
		var err error
		if len(batch) > 0 {
			err = tell(ctx, f.target, relay.WriteAll, relay.WriteAllRequest{User: user, Files: batch})
		} else {
			err = f.writeOne(ctx, user, files[0])
		}
		if err != nil {
			return err
		}
		files = files[max(len(batch), 1):]
	}
	return nil
}

// takeBatch returns as many of the first files as fit in a message.
func takeBatch(files []control.File) []relay.File {
	const overhead = 64 // for the JSON around a file
	var batch []relay.File
	room := maxBatch
	for _, file := range files {
		if room -= len(file.Path) + len(file.Data) + overhead; room < 0 {
			break
		}
		batch = append(batch, relay.File{Path: wire.Text(file.Path), Data: file.Data, Mode: file.Mode})
	}
	return batch
}

func (f fileCalls) writeOne(ctx context.Context, user string, file control.File) error {
	req := wire.WriteRequest{Target: wire.Target{Path: wire.Text(file.Path), User: user}, Mode: file.Mode}
	return upload(ctx, f.target, relay.Write, req, control.Upload{Send: func(w io.Writer) error {
		_, err := w.Write(file.Data)
		return err
	}})
}

func (f fileCalls) Watch(ctx context.Context, req wire.WatchRequest) (control.Watcher, error) {
	call := begin(ctx, f.target, relay.Watch, req)
	if err := call.receive(new(relay.None)); err != nil {
		call.close()
		return nil, err
	}
	return watcher{call}, nil
}

type watcher struct{ call *call[relay.None] }

func (w watcher) Next() (event wire.WatchEvent, err error) {
	err = w.call.receive(&event)
	if err != nil {
		w.call.abort(err) // Each later call then gives the same error.
	}
	return event, err
}

func (w watcher) Close() error {
	w.call.abort(fs.ErrClosed)
	return nil
}

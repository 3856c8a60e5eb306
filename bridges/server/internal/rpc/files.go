package rpc

import (
	"context"
	"io"
	"io/fs"

	"connectrpc.com/connect"

	v1 "github.com/tiffin-sandbox/tiffin/bridges/proto/tiffin/v1"
	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/lists"
	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

type files struct{}

// A fileRequest names a sandbox, and who acts in it.
type fileRequest interface {
	sandboxRequest
	GetUser() string
}

func filesOf(ctx context.Context, req fileRequest) (*core.Files, error) {
	sb, err := use(ctx, req)
	if err != nil {
		return nil, err
	}
	return sb.Files.As(req.GetUser()), nil
}

// change answers a request that changes files, and returns nothing.
func change[Response any](ctx context.Context, req fileRequest, fn func(*core.Files) error) (*Response, error) {
	return act[Response](ctx, req, func(sb *core.Sandbox) error { return fn(sb.Files.As(req.GetUser())) })
}

func (files) ReadFile(
	ctx context.Context, req *v1.ReadFileRequest, stream *connect.ServerStream[v1.ReadFileResponse],
) error {
	f, err := filesOf(ctx, req)
	if err != nil {
		return err
	}
	length := int64(-1)
	if req.Length != nil {
		length = *req.Length
	}
	r, err := f.OpenRange(ctx, req.Path, req.Offset, length)
	if err != nil {
		return err
	}
	defer r.Close()
	send := chunkWriter(func(data []byte) error { return stream.Send(&v1.ReadFileResponse{Data: data}) })
	_, err = io.CopyBuffer(send, r, make([]byte, chunkSize))
	return err
}

func (files) WriteFiles(ctx context.Context, req *v1.WriteFilesRequest) (*v1.WriteFilesResponse, error) {
	return change[v1.WriteFilesResponse](ctx, req, func(f *core.Files) error {
		return f.WriteAll(ctx, lists.Map(req.Files, func(file *v1.File) core.File {
			return core.File{Path: file.Path, Data: file.Data, Mode: wire.GoMode(file.Mode)}
		})...)
	})
}

func (files) Upload(ctx context.Context, stream *connect.ClientStream[v1.UploadRequest]) (*v1.UploadResponse, error) {
	req, data, err := receiveChunks(stream, (*v1.UploadRequest).GetData)
	if err != nil {
		return nil, err
	}
	return change[v1.UploadResponse](ctx, req, func(f *core.Files) error {
		return f.WriteFrom(ctx, req.Path, data, core.WriteOptions{Mode: wire.GoMode(req.Mode), Append: req.Append})
	})
}

func (files) ReadArchive(
	ctx context.Context, req *v1.ReadArchiveRequest, stream *connect.ServerStream[v1.ReadArchiveResponse],
) error {
	f, err := filesOf(ctx, req)
	if err != nil {
		return err
	}
	return f.ReadArchive(ctx, req.Path, chunkWriter(func(data []byte) error {
		return stream.Send(&v1.ReadArchiveResponse{Data: data})
	}))
}

func (files) WriteArchive(
	ctx context.Context, stream *connect.ClientStream[v1.WriteArchiveRequest],
) (*v1.WriteArchiveResponse, error) {
	req, data, err := receiveChunks(stream, (*v1.WriteArchiveRequest).GetData)
	if err != nil {
		return nil, err
	}
	return change[v1.WriteArchiveResponse](ctx, req, func(f *core.Files) error {
		return f.WriteArchive(ctx, req.Path, data)
	})
}

func (files) Stat(ctx context.Context, req *v1.StatRequest) (*v1.StatResponse, error) {
	f, err := filesOf(ctx, req)
	if err != nil {
		return nil, err
	}
	stat := f.Stat
	if req.NoFollow {
		stat = f.Lstat
	}
	info, err := stat(ctx, req.Path)
	return &v1.StatResponse{Info: fileInfoOf(info)}, err
}

func (files) ListDir(ctx context.Context, req *v1.ListDirRequest) (*v1.ListDirResponse, error) {
	f, err := filesOf(ctx, req)
	if err != nil {
		return nil, err
	}
	entries, err := f.List(ctx, req.Path)
	return &v1.ListDirResponse{Entries: lists.Map(entries, fileInfoOf)}, err
}

func (files) Mkdir(ctx context.Context, req *v1.MkdirRequest) (*v1.MkdirResponse, error) {
	return change[v1.MkdirResponse](ctx, req, func(f *core.Files) error { return f.Mkdir(ctx, req.Path) })
}

func (files) Move(ctx context.Context, req *v1.MoveRequest) (*v1.MoveResponse, error) {
	return change[v1.MoveResponse](ctx, req, func(f *core.Files) error { return f.Move(ctx, req.Path, req.To) })
}

func (files) Remove(ctx context.Context, req *v1.RemoveRequest) (*v1.RemoveResponse, error) {
	return change[v1.RemoveResponse](ctx, req, func(f *core.Files) error {
		if req.Recursive {
			return f.RemoveAll(ctx, req.Path)
		}
		return f.Remove(ctx, req.Path)
	})
}

func (files) Chmod(ctx context.Context, req *v1.ChmodRequest) (*v1.ChmodResponse, error) {
	return change[v1.ChmodResponse](ctx, req, func(f *core.Files) error {
		return f.Chmod(ctx, req.Path, wire.GoMode(req.Mode))
	})
}

func (files) Chown(ctx context.Context, req *v1.ChownRequest) (*v1.ChownResponse, error) {
	return change[v1.ChownResponse](ctx, req, func(f *core.Files) error { return f.Chown(ctx, req.Path, req.Owner) })
}

func (files) GetAttrs(ctx context.Context, req *v1.GetAttrsRequest) (*v1.GetAttrsResponse, error) {
	f, err := filesOf(ctx, req)
	if err != nil {
		return nil, err
	}
	found, err := f.Attrs(ctx, req.Prefix, req.Path)
	if err != nil {
		return nil, err
	}
	attrs := make(map[string][]byte)
	for name, value := range found[0] {
		attrs[text(name)] = []byte(value)
	}
	return &v1.GetAttrsResponse{Attrs: attrs}, nil
}

func (files) SetAttrs(ctx context.Context, req *v1.SetAttrsRequest) (*v1.SetAttrsResponse, error) {
	attrs := make(map[string]string)
	for name, value := range req.Attrs {
		attrs[name] = string(value)
	}
	return change[v1.SetAttrsResponse](ctx, req, func(f *core.Files) error {
		return f.SetAttrs(ctx, req.Path, req.Prefix, attrs)
	})
}

func (files) Glob(ctx context.Context, req *v1.GlobRequest) (*v1.GlobResponse, error) {
	f, err := filesOf(ctx, req)
	if err != nil {
		return nil, err
	}
	found, err := f.Glob(ctx, req.Pattern, core.GlobOptions{Dir: req.Path, Limit: int(req.Limit)})
	return &v1.GlobResponse{Files: lists.Map(found.Files, fileInfoOf), Truncated: found.Truncated}, err
}

func (files) Search(ctx context.Context, req *v1.SearchRequest) (*v1.SearchResponse, error) {
	f, err := filesOf(ctx, req)
	if err != nil {
		return nil, err
	}
	found, err := f.Search(ctx, req.Pattern, core.SearchOptions{
		Path: req.Path, Include: req.Include, Literal: req.Literal, IgnoreCase: req.IgnoreCase, Limit: int(req.Limit),
	})
	matches := lists.Map(found.Matches, func(m core.Match) *v1.Match {
		return &v1.Match{Path: text(m.Path), Line: int32(m.Line), Text: text(m.Text)}
	})
	return &v1.SearchResponse{Truncated: found.Truncated, Matches: matches}, err
}

func (files) Edit(ctx context.Context, req *v1.EditRequest) (*v1.EditResponse, error) {
	f, err := filesOf(ctx, req)
	if err != nil {
		return nil, err
	}
	count, err := f.Edit(ctx, req.Path, core.Edit{Old: req.OldText, New: req.NewText, All: req.ReplaceAll})
	return &v1.EditResponse{Count: int32(count)}, err
}

func (files) Watch(ctx context.Context, req *v1.WatchRequest, stream *connect.ServerStream[v1.WatchResponse]) error {
	f, err := filesOf(ctx, req)
	if err != nil {
		return err
	}
	watcher, err := f.Watch(ctx, req.Path, core.WatchOptions{Recursive: req.Recursive})
	if err != nil {
		return err
	}
	defer watcher.Close()
	out := startHeartbeat(stream)
	defer out.Stop()
	// The first message is empty, and tells the client that the watch is in place.
	if err := out.Send(&v1.WatchResponse{}); err != nil {
		return err
	}
	for {
		event, err := watcher.Next()
		if err != nil {
			return err
		}
		if err := out.Send(&v1.WatchResponse{Op: string(event.Op), Path: text(event.Path)}); err != nil {
			return err
		}
	}
}

func fileInfoOf(info core.FileInfo) *v1.FileInfo {
	kind := v1.FileType_FILE_TYPE_OTHER
	switch info.Mode.Type() {
	case 0:
		kind = v1.FileType_FILE_TYPE_FILE
	case fs.ModeDir:
		kind = v1.FileType_FILE_TYPE_DIRECTORY
	case fs.ModeSymlink:
		kind = v1.FileType_FILE_TYPE_SYMLINK
	}
	return &v1.FileInfo{
		Path: text(info.Path), Type: kind, Size: info.Size, Mode: wire.UnixMode(info.Mode),
		ModifiedAt: timestamp(info.ModTime), Uid: uint32(info.UID), Gid: uint32(info.GID), Link: text(info.Link),
	}
}

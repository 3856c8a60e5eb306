package remotes

import (
	"context"
	"io"

	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/lists"
	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/relay"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

func (s *server) routeFiles() {
	routeQuery(s, relay.Stat, control.Files.Stat)
	routeQuery(s, relay.ListDir, control.Files.List)
	routeQuery(s, relay.Glob, control.Files.Glob)
	routeQuery(s, relay.Search, control.Files.Search)
	routeQuery(s, relay.Attrs, control.Files.Attrs)
	routeQuery(s, relay.Home, control.Files.Home)
	routeQuery(s, relay.EditFile, control.Files.Edit)
	routeChange(s, relay.Mkdir, control.Files.Mkdir)
	routeChange(s, relay.Move, control.Files.Move)
	routeChange(s, relay.Remove, control.Files.Remove)
	routeChange(s, relay.Chmod, control.Files.Chmod)
	routeChange(s, relay.Chown, control.Files.Chown)
	routeChange(s, relay.SetAttrs, control.Files.SetAttrs)

	routeFile(s, relay.Open, func(c *call, files control.Files, req wire.ReadRequest) (none, error) {
		return c.sendFile(files.Open(c.ctx, req))
	})
	routeFile(s, relay.Pack, sendArchive)
	routeFile(s, relay.Watch, sendWatchEvents)

	routeFile(s, relay.Write, func(c *call, files control.Files, req wire.WriteRequest) (none, error) {
		return done(files.Write(c.ctx, req, c.upload()))
	})
	routeFile(s, relay.Unpack, func(c *call, files control.Files, req relay.UnpackRequest) (none, error) {
		return done(files.Unpack(c.ctx, req.To, c.upload(), req.Source))
	})
	routeFile(s, relay.SaveResult, func(c *call, files control.Files, req relay.SaveResultRequest) (none, error) {
		return done(files.SaveResult(c.ctx, req.To, req.Data))
	})
	routeFile(s, relay.WriteAll, func(c *call, files control.Files, req relay.WriteAllRequest) (none, error) {
		return done(files.WriteAll(c.ctx, req.User, lists.Map(req.Files, func(file relay.File) control.File {
			return control.File{Path: string(file.Path), Data: file.Data, Mode: file.Mode}
		})))
	})
}

// routeFile is route for a call on the files of a sandbox, which may be one that is being prepared.
func routeFile[Req, Rep any](s *server, op relay.Op[Req, Rep], answer func(*call, control.Files, Req) (Rep, error)) {
	route(s, op, func(c *call, req Req) (reply Rep, err error) {
		if files, ok := s.preparing.Load(key{tenant: c.tenant.Name(), sandbox: c.ref}); ok {
			// The engine asks the quota only once a sandbox has been made.
			if err := c.tenant.AdmitStorage(c.ctx); err != nil {
				return reply, err
			}
			return answer(c, files.(control.Files), req)
		}
		handle, err := c.use()
		if err != nil {
			return reply, err
		}
		return answer(c, handle.Files(), req)
	})
}

// routeQuery and routeChange register a call that is just one method, with a result or with none.
func routeQuery[Req, Rep any](
	s *server, op relay.Op[Req, Rep], method func(control.Files, context.Context, Req) (Rep, error),
) {
	routeFile(s, op, func(c *call, files control.Files, req Req) (Rep, error) { return method(files, c.ctx, req) })
}

func routeChange[Req any](s *server, op relay.Op[Req, none], method func(control.Files, context.Context, Req) error) {
	routeFile(s, op, func(c *call, files control.Files, req Req) (none, error) {
		return done(method(files, c.ctx, req))
	})
}

// upload returns the body that the client sends.
func (c *call) upload() control.Upload {
	body := relay.NewBody(c.Next)
	return control.Upload{
		Send: func(w io.Writer) error {
			_, err := io.Copy(w, body)
			return err
		},
		Rewind: func() error {
			if _, err := io.Copy(io.Discard, body); err != nil {
				return err
			}
			body = relay.NewBody(c.Next)
			return c.SendMessage(none{})
		},
	}
}

// sendFile says that a file is open and sends it, unless opening it failed.
func (c *call) sendFile(file io.ReadCloser, err error) (none, error) {
	if err != nil {
		return done(err)
	}
	defer file.Close()
	if err := c.SendMessage(none{}); err != nil {
		return done(err)
	}
	if _, err := io.Copy(c, file); err != nil {
		return done(err)
	}
	return done(c.Send(relay.KindEnd, nil))
}

func sendArchive(c *call, files control.Files, src wire.Target) (none, error) {
	isRepeat := false
	err := files.Pack(c.ctx, src, control.Download{Receive: func(archive io.Reader) error {
		if isRepeat {
			_ = c.Send(relay.KindBroken, nil) // If this fails, so does the copy.
		}
		isRepeat = true
		_, err := io.Copy(c, archive)
		return err
	}})
	if err != nil {
		return done(err)
	}
	return done(c.Send(relay.KindEnd, nil))
}

func sendWatchEvents(c *call, files control.Files, req wire.WatchRequest) (none, error) {
	watcher, err := files.Watch(c.ctx, req)
	if err != nil {
		return done(err)
	}
	defer watcher.Close()
	err = c.SendMessage(none{})
	for err == nil {
		var event wire.WatchEvent
		if event, err = watcher.Next(); err == nil {
			err = c.SendMessage(event)
		}
	}
	return done(err)
}

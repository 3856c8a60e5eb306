package server

import (
	"strings"

	"github.com/tiffin-sandbox/tiffin/internal/guest/files"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// A fileCall is a call on one path, made with the acting user's rights.
type fileCall struct {
	*call
	fs   *files.FS
	path string
}

// routeFile registers the function that answers a call on a file.
func routeFile[Req interface{ Subject() wire.Target }, Rep any](
	s *server,
	op wire.Op[Req, Rep],
	fn func(fileCall, Req) (Rep, error),
) {
	route(s, op, func(c *call, req Req) (reply Rep, err error) {
		target := req.Subject()
		user, err := c.sandbox.lookUp(target.User)
		if err != nil {
			return reply, err
		}
		err = user.Do(func() (err error) {
			reply, err = fn(fileCall{c, c.sandbox.files, string(target.Path)}, req)
			return err
		})
		return reply, err
	})
}

// routeAction is routeFile for a call with nothing in its reply.
func routeAction[Req interface{ Subject() wire.Target }](
	s *server,
	op wire.Op[Req, wire.None],
	fn func(fileCall, Req) error,
) {
	routeFile(s, op, func(c fileCall, req Req) (wire.None, error) { return wire.None{}, fn(c, req) })
}

func (s *server) routeFiles() {
	routeAction(s, wire.Read, func(c fileCall, req wire.ReadRequest) error {
		// Making the context lets a cancellation interrupt the writing.
		c.context()
		return c.fs.Read(c, c.path, req.Offset, req.Length)
	})
	routeAction(s, wire.Write, func(c fileCall, req wire.WriteRequest) error {
		return c.fs.Write(c.path, files.Content{Data: c.Body(), Mode: wire.UnixMode(req.Mode), Append: req.Append})
	})
	routeAction(s, wire.SaveResult, func(c fileCall, req wire.SaveResultRequest) error {
		return c.fs.SaveResult(c.path, req.Offset, c.Body())
	})
	routeAction(s, wire.Pack, func(c fileCall, _ wire.Target) error { return c.fs.Pack(c.context(), c, c.path) })
	routeAction(s, wire.Unpack, func(c fileCall, req wire.UnpackRequest) error {
		req.Path = wire.Text(c.path)
		return c.fs.Unpack(c.Body(), req)
	})
	routeAction(s, wire.Watch, func(c fileCall, req wire.WatchRequest) error {
		return c.fs.Watch(c.context(), c.path, req.Recursive, func(event wire.WatchEvent) error {
			return c.Send(event)
		})
	})

	routeAction(s, wire.Mkdir, func(c fileCall, _ wire.Target) error {
		_, err := c.fs.Mkdir(c.path)
		return err
	})
	routeAction(s, wire.Move, func(c fileCall, req wire.MoveRequest) error {
		return c.fs.Move(c.steadyContext(), c.path, string(req.To))
	})
	routeAction(s, wire.Remove, func(c fileCall, req wire.RemoveRequest) error {
		return c.fs.Remove(c.steadyContext(), c.path, req.All)
	})
	routeAction(s, wire.Chmod, func(c fileCall, req wire.ChmodRequest) error {
		return c.fs.Chmod(c.path, wire.UnixMode(req.Mode))
	})
	routeAction(s, wire.Chown, func(c fileCall, req wire.ChownRequest) error {
		owner, err := c.sandbox.lookUp(req.Owner)
		if err != nil {
			return err
		}
		return c.fs.Chown(c.path, owner.UID, owner.GID)
	})
	routeAction(s, wire.SetAttrs, func(c fileCall, req wire.SetAttrsRequest) error {
		return c.fs.SetAttrs(c.path, string(req.Prefix), req.Attrs)
	})

	routeFile(s, wire.Attrs, func(c fileCall, req wire.AttrsRequest) ([][]wire.Attr, error) {
		return c.fs.Attrs(wire.Convert[string](req.Paths), string(req.Prefix))
	})
	routeFile(s, wire.Stat, func(c fileCall, req wire.StatRequest) (wire.FileInfo, error) {
		return c.fs.Stat(c.path, req.Follow)
	})
	routeFile(s, wire.Home, func(c fileCall, req wire.Target) (wire.Text, error) {
		user, err := c.sandbox.lookUp(req.User)
		if err != nil {
			return "", err
		}
		// As for a command, the sandbox's variables overrule the user's entry in /etc/passwd.
		home := user.Home
		for _, variable := range s.life.given().Env {
			if value, isHome := strings.CutPrefix(string(variable), "HOME="); isHome {
				home = value
			}
		}
		return wire.Text(home), nil
	})
	routeFile(s, wire.List, func(c fileCall, _ wire.Target) ([]wire.FileInfo, error) { return c.fs.List(c.path) })
	routeFile(s, wire.Glob, func(c fileCall, req wire.GlobRequest) (wire.GlobReply, error) {
		return c.fs.Glob(c.context(), req)
	})
	routeFile(s, wire.Search, func(c fileCall, req wire.SearchRequest) (wire.SearchReply, error) {
		return c.fs.Search(c.context(), req)
	})
	routeFile(s, wire.Edit, func(c fileCall, req wire.EditRequest) (wire.EditReply, error) {
		count, err := c.fs.Edit(c.path, string(req.Old), string(req.New), req.All)
		return wire.EditReply{Count: count}, err
	})
}

package wsl

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/guest/distro"
	"github.com/tiffin-sandbox/tiffin/internal/program"
	"github.com/tiffin-sandbox/tiffin/internal/safetext"
)

// call makes a request. body, if not nil, writes an image after it.
func (d *wslDriver) call(
	ctx context.Context,
	request distro.Request,
	body func(io.Writer) error,
) (distro.Reply, error) {
	exe, input := d.system.exe, func(w io.Writer) error {
		if _, err := w.Write(d.encode(request)); err != nil {
			return err
		}
		if body == nil {
			return nil
		}
		return body(w)
	}
	if body != nil {
		exe = exe.Slow()
	}
	var output []byte
	if err := d.system.withGuest(ctx, func(guest string) (err error) {
		output, err = exe.Run(ctx, input, d.system.args(guest, distro.CmdServe)...)
		return err
	}); err != nil {
		return distro.Reply{}, err
	}
	return parseReply(output)
}

// open makes a request that leads to a sandbox's guest. With no error there is a
// stream, unless the reply has NoImage.
func (d *wslDriver) open(ctx context.Context, request distro.Request) (*program.Stream, distro.Reply, error) {
	var stream *program.Stream
	var keeper []string
	if err := d.system.withGuest(ctx, func(guest string) (err error) {
		keeper = d.system.args(guest, distro.CmdKeepAlive)
		stream, err = d.system.exe.Open(ctx, d.encode(request), distro.Magic, d.system.args(guest, distro.CmdServe)...)
		return err
	}); err != nil {
		return nil, distro.Reply{}, err
	}

	ctx, cancel := context.WithTimeout(ctx, d.system.exe.Timeout)
	defer cancel()
	stop := context.AfterFunc(ctx, func() { _ = stream.Close() })
	// Open has already seen these bytes.
	_, _ = stream.Discard(len(distro.Magic))
	line, _ := stream.ReadBytes('\n')
	reply, err := parseReply(append([]byte(distro.Magic), line...))
	if !stop() {
		err = context.Cause(ctx)
	}
	if err == nil && reply.Unkept {
		if err = d.system.exe.Detach(keeper...); err != nil {
			err = fault.Unavailable.Errorf("keep the distribution running: %s", err.Error())
		}
	}
	if err != nil || len(reply.Missing) > 0 {
		_ = stream.Close()
		return nil, reply, err
	}
	return stream, reply, nil
}

func (d *wslDriver) encode(request distro.Request) []byte {
	request.Home = d.home
	// Marshal cannot fail for this type.
	text, _ := json.Marshal(request)
	return fmt.Appendf(nil, "%s\n", text)
}

func parseReply(output []byte) (reply distro.Reply, err error) {
	text, ok := bytes.CutPrefix(output, []byte(distro.Magic))
	if !ok || json.Unmarshal(text, &reply) != nil {
		return reply, fault.Unavailable.Errorf("the distribution gave no whole reply: %.200q", output)
	}
	if reply.Error != "" {
		return reply, fault.FromCode(reply.Code, safetext.Printable(reply.Error))
	}
	return reply, nil
}

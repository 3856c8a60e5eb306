package main

import (
	"context"
	"encoding/binary"
	"errors"
	"image"
	"image/color"
	"io"
	"net"

	"github.com/tiffin-sandbox/tiffin/core"
)

// maxSide bounds the screen, whose size is the sandbox's to claim.
const maxSide = 8192

// A screen is as much of a VNC client (RFC 6143) as a screenshot and a click need.
type screen struct {
	net.Conn
	width, height uint16
	err           error // the first, after which send and receive do nothing
}

// connect waits for a VNC server in sb. The deadline of ctx covers all later use.
func connect(ctx context.Context, sb *core.Sandbox, port int) (*screen, error) {
	if err := sb.WaitForPort(ctx, port); err != nil {
		return nil, err
	}
	conn, err := sb.Dial(ctx, port)
	if err != nil {
		return nil, err
	}
	deadline, _ := ctx.Deadline()
	s := &screen{Conn: conn, err: conn.SetDeadline(deadline)}

	var (
		version          [12]byte
		methods          uint8
		refused, nameLen uint32
	)
	s.receive(&version)
	s.send([]byte("RFB 003.008\n"))
	s.receive(&methods)
	s.skip(int64(methods))
	s.send(uint8(1)) // no password
	s.receive(&refused)
	s.require(refused == 0, "the server wants a password")
	s.send(uint8(1)) // share the desktop
	s.receive(&s.width, &s.height, new([16]byte), &nameLen)
	s.skip(int64(nameLen))
	s.require(max(s.width, s.height) <= maxSide, "the screen is too large")
	// SetPixelFormat: a byte each of red, green, blue and padding.
	s.send([]byte{0, 0, 0, 0, 32, 24, 0, 1, 0, 255, 0, 255, 0, 255, 0, 8, 16, 0, 0, 0})
	if s.err != nil {
		return nil, errors.Join(s.err, conn.Close())
	}
	return s, nil
}

// capture returns the whole screen.
func (s *screen) capture() (*image.RGBA, error) {
	shot := image.NewRGBA(image.Rect(0, 0, int(s.width), int(s.height)))
	s.send([]byte{3, 0, 0, 0, 0, 0}, s.width, s.height) // FramebufferUpdateRequest
	for range s.awaitUpdate() {
		var r struct {
			X, Y, Width, Height uint16
			Encoding            int32
		}
		s.receive(&r)
		s.require(r.Encoding == 0, "the pixels are not raw")
		row := make([]byte, 4*int(r.Width))
		for y := 0; y < int(r.Height) && s.err == nil; y++ {
			s.receive(row)
			for x := range int(r.Width) {
				shot.SetRGBA(int(r.X)+x, int(r.Y)+y, color.RGBA{row[4*x], row[4*x+1], row[4*x+2], 0xff})
			}
		}
	}
	return shot, s.err
}

// awaitUpdate reads up to the next pixels, and returns their number of rectangles.
func (s *screen) awaitUpdate() (rectangles uint16) {
	const update, bell, clipboard = 0, 2, 3
	for s.err == nil {
		var kind uint8
		switch s.receive(&kind); kind {
		case update:
			s.receive(new(uint8), &rectangles)
			return rectangles
		case clipboard:
			var length uint32
			s.receive(new([3]byte), &length)
			s.skip(int64(length))
		default:
			s.require(kind == bell, "the server sent an unknown message")
		}
	}
	return 0
}

// click moves the pointer, presses its left button and lets go.
func (s *screen) click(at image.Point) error {
	for _, buttons := range []uint8{0, 1, 0} {
		s.send(uint8(5), buttons, uint16(at.X), uint16(at.Y)) // PointerEvent
	}
	return s.err
}

func (s *screen) send(values ...any) {
	for _, value := range values {
		if s.err == nil {
			s.err = binary.Write(s, binary.BigEndian, value)
		}
	}
}

func (s *screen) receive(targets ...any) {
	for _, target := range targets {
		if s.err == nil {
			s.err = binary.Read(s, binary.BigEndian, target)
		}
	}
}

func (s *screen) skip(n int64) {
	if s.err == nil {
		_, s.err = io.CopyN(io.Discard, s, n)
	}
}

func (s *screen) require(ok bool, problem string) {
	if s.err == nil && !ok {
		s.err = errors.New(problem)
	}
}

package jail

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"net"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// maxFiles is the most descriptors that one message can carry.
const maxFiles = 253

// send writes v, and passes fds along.
func send(conn *net.UnixConn, v any, fds ...int) error {
	if len(fds) > maxFiles {
		return fault.Limit.Errorf("a sandbox cannot have that many mounts: mount a folder that holds them")
	}
	body, err := json.Marshal(v)
	if err != nil {
		return err
	}
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	message := append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...)
	n, _, err := conn.WriteMsgUnix(message, rights, nil)
	if err == nil && n < len(message) {
		_, err = conn.Write(message[n:])
	}
	return err
}

// receive reads what send wrote. No workload has run yet, so the peer is trusted.
func receive(conn *net.UnixConn, v any) (fds []int, err error) {
	var size [4]byte
	rights := make([]byte, unix.CmsgSpace(4*maxFiles))
	n, rightsLen, _, _, err := conn.ReadMsgUnix(size[:], rights)
	if err != nil || n < len(size) {
		return nil, errors.Join(io.ErrUnexpectedEOF, err)
	}
	if messages, _ := unix.ParseSocketControlMessage(rights[:rightsLen]); len(messages) > 0 {
		if fds, err = unix.ParseUnixRights(&messages[0]); err != nil {
			return nil, err
		}
	}
	body := make([]byte, binary.BigEndian.Uint32(size[:]))
	if _, err := io.ReadFull(conn, body); err != nil {
		return fds, err
	}
	return fds, json.Unmarshal(body, v)
}

// exchange sends a request and receives its answer, unless ctx ends first.
func exchange(ctx context.Context, conn *net.UnixConn, request any, fds []int, answer any) (got []int, err error) {
	err = interruptible(ctx, conn, func() error {
		err := send(conn, request, fds...)
		if err == nil {
			got, err = receive(conn, answer)
		}
		return err
	})
	return got, err
}

// interruptible calls talk, whose reads and writes on conn fail once ctx has ended.
func interruptible(ctx context.Context, conn *net.UnixConn, talk func() error) error {
	stop := context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Unix(1, 0)) })
	err := talk()
	if !stop() {
		return context.Cause(ctx)
	}
	return err
}

package egress

import (
	"encoding/binary"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// A message is a netlink request. The libraries for these would double the
// guest's size, for the sake of seven requests.
type message struct {
	kind, flags uint16
	body        []byte
}

// create returns a request to make something, which the kernel acknowledges.
func create(kind uint16, parts ...[]byte) message {
	return message{kind, unix.NLM_F_CREATE | unix.NLM_F_APPEND | unix.NLM_F_ACK, slices.Concat(parts...)}
}

func attr(kind uint16, value ...byte) []byte {
	b := binary.NativeEndian.AppendUint16(nil, uint16(unix.SizeofNlAttr+len(value)))
	b = append(binary.NativeEndian.AppendUint16(b, kind), value...)
	return append(b, make([]byte, -len(b)&3)...)
}

func nested(kind uint16, attrs ...[]byte) []byte {
	return attr(kind|unix.NLA_F_NESTED, slices.Concat(attrs...)...)
}

func text(kind uint16, s string) []byte { return attr(kind, []byte(s+"\x00")...) }

// word is a number as nftables takes it.
func word(kind uint16, n int) []byte {
	return attr(kind, binary.BigEndian.AppendUint32(nil, uint32(n))...)
}

// submit sends messages together, and returns the first error among the replies.
func submit(protocol int, messages ...message) error {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, protocol)
	if err != nil {
		return os.NewSyscallError("socket", err)
	}
	defer unix.Close(fd)

	var packet []byte
	awaited := 0
	for i, m := range messages {
		packet = binary.NativeEndian.AppendUint32(packet, uint32(unix.SizeofNlMsghdr+len(m.body)))
		packet = binary.NativeEndian.AppendUint16(packet, m.kind)
		packet = binary.NativeEndian.AppendUint16(packet, m.flags|unix.NLM_F_REQUEST)
		packet = binary.NativeEndian.AppendUint32(packet, uint32(i+1))
		packet = append(binary.NativeEndian.AppendUint32(packet, 0), m.body...)
		if m.flags&unix.NLM_F_ACK != 0 {
			awaited++
		}
	}
	if err := unix.Sendto(fd, packet, 0, &unix.SockaddrNetlink{Family: unix.AF_NETLINK}); err != nil {
		return os.NewSyscallError("sendto", err)
	}

	// The kernel has answered by the time that the write returns.
	for buf := make([]byte, 8<<10); awaited > 0; {
		n, _, err := unix.Recvfrom(fd, buf, unix.MSG_DONTWAIT)
		if err != nil {
			return os.NewSyscallError("recvfrom", err)
		}
		replies, err := syscall.ParseNetlinkMessage(buf[:n])
		if err != nil {
			return err
		}
		for _, reply := range replies {
			if reply.Header.Type != unix.NLMSG_ERROR || len(reply.Data) < 4 {
				continue
			}
			if code := int32(binary.NativeEndian.Uint32(reply.Data)); code != 0 {
				return unix.Errno(-code)
			}
			awaited--
		}
	}
	return nil
}

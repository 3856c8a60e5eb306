package egress

import (
	"encoding/binary"
	"net"
	"net/netip"
	"sync"
)

var (
	// self is the sandbox's own address, and standIns the first that stands for a
	// name. RFC 2544 keeps their range off the internet.
	self     = netip.AddrFrom4([4]byte{198, 18, 0, 1})
	standIns = netip.AddrFrom4([4]byte{198, 19, 0, 1})
	// loopbackStandIns need no route.
	loopbackStandIns = netip.AddrFrom4([4]byte{127, 19, 0, 1})
)

// A nameTable gives names addresses. Once it is full, each new name takes the
// address of the oldest.
type nameTable struct {
	first netip.Addr
	size  int

	mu      sync.Mutex // guards the fields below
	entries []nameEntry
	index   map[string]int
	next    int
}

type nameEntry struct {
	name      string
	listeners map[uint16]*net.TCPListener
}

// assign returns the address of a name. It listens there on each of ports, and
// calls serve in a new goroutine with each new listener.
func (t *nameTable) assign(name string, ports []uint16, serve func(*net.TCPListener, uint16)) netip.Addr {
	t.mu.Lock()
	defer t.mu.Unlock()
	i, known := t.index[name]
	if !known {
		i = t.add(name)
	}
	var bytes [4]byte
	binary.BigEndian.PutUint32(bytes[:], number(t.first)+uint32(i))
	addr, entry := netip.AddrFrom4(bytes), &t.entries[i]

	for _, port := range ports {
		if entry.listeners[port] != nil {
			continue
		}
		// This fails if the workload has the port on all addresses. The proxy remains.
		if listener, err := net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(netip.AddrPortFrom(addr, port))); err == nil {
			if entry.listeners == nil {
				entry.listeners = make(map[uint16]*net.TCPListener)
			}
			entry.listeners[port] = listener
			go serve(listener, port)
		}
	}
	return addr
}

// add needs t.mu.
func (t *nameTable) add(name string) int {
	i := t.next
	t.next = (i + 1) % t.size
	if t.index == nil {
		t.index = make(map[string]int)
	}
	if i == len(t.entries) {
		t.entries = append(t.entries, nameEntry{})
	} else {
		delete(t.index, t.entries[i].name)
	}
	for _, listener := range t.entries[i].listeners {
		_ = listener.Close()
	}
	t.entries[i], t.index[name] = nameEntry{name: name}, i
	return i
}

// nameAt returns the name that an IPv4 address stands for, or "".
func (t *nameTable) nameAt(addr netip.Addr) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if i := number(addr) - number(t.first); i < uint32(len(t.entries)) {
		return t.entries[i].name
	}
	return ""
}

func number(addr netip.Addr) uint32 { return binary.BigEndian.Uint32(addr.AsSlice()) }

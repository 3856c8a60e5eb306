package policy

import (
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
)

// HostName stands for the loopback of the machine that the gateway runs on.
const HostName = "host.tiffin.internal"

// A Rule matches destinations by name or by address, and by port.
type Rule struct {
	name   string // a host, "*.domain" or "*"; empty if prefix is set
	prefix netip.Prefix
	port   uint16 // zero is any
	// Plain says that a secret's host is a server on this machine that has no TLS.
	Plain bool
}

// ParseRule reads NAME, *.DOMAIN, *, ADDRESS or CIDR, and then an optional :PORT.
// An IPv6 address with a port goes in brackets.
func ParseRule(text string) (Rule, error) {
	r, err := parseRule(strings.TrimSpace(text))
	if err != nil {
		return Rule{}, fmt.Errorf("%.300q %w", text, err)
	}
	return r, nil
}

func parseRule(text string) (r Rule, err error) {
	if strings.Contains(text, "://") {
		return r, errors.New("is a URL: give only its host, such as example.com or example.com:8443")
	}
	host := text
	i := strings.LastIndex(text, ":")
	if i >= 0 && (strings.Count(text, ":") == 1 || strings.HasSuffix(text[:i], "]")) {
		port, err := strconv.ParseUint(text[i+1:], 10, 16)
		if err != nil || port == 0 {
			return r, errors.New("has a port that is not between 1 and 65535")
		}
		host, r.port = text[:i], uint16(port)
	}
	if len(host) > 2 && host[0] == '[' && host[len(host)-1] == ']' {
		host = host[1 : len(host)-1]
	}

	if addr, err := netip.ParseAddr(host); err == nil && addr.Zone() == "" {
		r.prefix = single(addr.Unmap())
		return r, nil
	}
	if prefix, err := netip.ParsePrefix(host); err == nil && !prefix.Addr().Is4In6() {
		r.prefix = prefix.Masked()
		return r, nil
	}
	r.name = Normalize(host)
	switch {
	case r.name == "localhost":
		return r, errors.New("is the sandbox itself: name a port of this machine as " + HostName + ":PORT")
	case r.name != "*" && !ValidName(strings.TrimPrefix(r.name, "*.")):
		return r, errors.New("is not a host name in ASCII, *.DOMAIN, an address or a CIDR range")
	}
	return r, nil
}

// ParseSecretHost reads a rule for where a secret may go. That takes a name, which
// a certificate can vouch for. The port is 443 unless the rule has one. Only a port of
// this machine may start with "http://", since nobody can listen in on the way there.
func ParseSecretHost(text string) (Rule, error) {
	isPlain := strings.HasPrefix(text, "http://"+HostName+":")
	if isPlain {
		text = strings.TrimPrefix(text, "http://")
	}
	r, err := ParseRule(text)
	if err != nil {
		return r, err
	}
	r.Plain = isPlain
	domain, wild := strings.CutPrefix(r.name, "*")
	if r.name == "" || wild && strings.Count(domain, ".") < 2 {
		return r, fmt.Errorf("%q is too wide or is an address: give a host name or *.example.com", text)
	}
	if r.port == 0 {
		r.port = 443
	}
	return r, nil
}

// String returns the rule as ParseRule takes it.
func (r Rule) String() string {
	host := r.name
	if r.prefix.IsSingleIP() {
		host = r.prefix.Addr().String()
	} else if r.prefix.IsValid() {
		host = r.prefix.String()
	}
	return Join(host, r.port)
}

// Matches reports whether the rule covers a name at a port.
func (r Rule) Matches(name string, port uint16) bool { return r.hasName(name) && r.hasPort(port) }

func (r Rule) hasName(name string) bool {
	if suffix, wild := strings.CutPrefix(r.name, "*"); wild {
		return name != HostName && strings.HasSuffix(name, suffix)
	}
	return r.name != "" && r.name == name
}

func (r Rule) hasPort(port uint16) bool { return r.port == 0 || r.port == port }

// Join returns HOST:PORT, or the host alone if port is zero.
func Join(host string, port uint16) string {
	switch {
	case port == 0:
		return host
	case strings.Contains(host, ":"):
		host = "[" + host + "]"
	}
	return host + ":" + strconv.Itoa(int(port))
}

// Normalize returns the one spelling of a name.
func Normalize(name string) string { return strings.ToLower(strings.TrimSuffix(name, ".")) }

// ValidName reports whether a normalized name is a host name, and one that no
// resolver or proxy would read as an address, as some do 0x7f.1.
func ValidName(name string) bool {
	const digits = "0123456789"
	if len(name) > 253 {
		return false
	}
	var label string
	for label = range strings.SplitSeq(name, ".") {
		if label == "" || len(label) > 63 || strings.Trim(label, "abcdefghijklmnopqrstuvwxyz-_"+digits) != "" {
			return false
		}
	}
	hex, isHex := strings.CutPrefix(label, "0x")
	return strings.Trim(label, digits) != "" && (!isHex || strings.Trim(hex, "abcdef"+digits) != "")
}

func single(addr netip.Addr) netip.Prefix { return netip.PrefixFrom(addr, addr.BitLen()) }

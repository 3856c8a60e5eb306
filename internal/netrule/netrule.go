// Package netrule judges the rules of a network policy, for whoever bounds what others may ask for.
package netrule

import (
	"slices"
	"strings"
	"unicode"
)

// privateDomains end the names that a gateway hands to an upstream proxy only if a
// rule gives them.
var privateDomains = []string{"arpa", "internal", "lan", "local", "localdomain", "localhost", "svc"}

// IsPublic reports whether a valid rule can open only public addresses. That holds
// for a name, wherever it leads, unless it is one that only a private resolver knows.
// A rule that gives an address opens it even if it is this machine's own.
func IsPublic(rule string) bool {
	host, _, _ := strings.Cut(strings.ToLower(strings.TrimSpace(rule)), ":")
	if host == "*" || strings.HasPrefix(host, "@") {
		return true
	}
	labels := strings.Split(strings.TrimSuffix(host, "."), ".")
	last := labels[len(labels)-1]
	return len(labels) > 1 && last != "" && unicode.IsLetter(rune(last[0])) && !slices.Contains(privateDomains, last)
}

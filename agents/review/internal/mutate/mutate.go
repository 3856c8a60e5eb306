// Package mutate makes small faults in lines of code, to see whether tests notice them.
package mutate

import (
	"regexp"
	"strings"
)

// A rule replaces the first group of its pattern. In the replacement, $ is what that group matched.
type rule struct {
	pattern     *regexp.Regexp
	replacement string
}

func replacing(pattern, replacement string) rule {
	return rule{regexp.MustCompile(pattern), replacement}
}

// rules are in order of how much they tell. Operators that could be something else, such as a
// pointer or a type's parameter, count only between spaces.
var rules = []rule{
	replacing(`[^=!<>](==)=?[^=]`, "!="),
	replacing(`(!=)`, "=="),
	replacing(` (<=) `, "<"),
	replacing(` (>=) `, ">"),
	replacing(` (<) `, "<="),
	replacing(` (>) `, ">="),
	replacing(` (&&)(?: |$)`, "||"),
	replacing(`[\w)\]] (\|\|)(?: |$)`, "&&"),
	replacing(` (and) `, "or"),
	replacing(` (or) `, "and"),
	replacing(`\b(not )`, ""),
	replacing(` (is) (?:None|True|False)`, "is not"),
	replacing(`[ (](!)[\w(]`, ""),
	replacing(`\b(true)\b`, "false"),
	replacing(`\b(false)\b`, "true"),
	replacing(`\b(True)\b`, "False"),
	replacing(`\b(False)\b`, "True"),
	replacing(`[\w)\]] (\+)=? [\w(]`, "-"),
	replacing(`[\w)\]] (-)=? [\w(]`, "+"),
	replacing(`[\w)\]] (\*) [\w(]`, "+"),
	replacing(`[\w)\]] (/|%) [\w(]`, "*"),
	replacing(`^\s*(?:el)?if (.+):\s*$`, "not ($)"),
	replacing(`^[\s}]*(?:else )?if \((.+)\) *\{\s*$`, "!($)"),
	replacing(`^[\s}]*(?:else )?if ([^(;][^;]*) \{\s*$`, "!($)"),
	replacing(`[ (\[](\d+)(?:[ ,;)\]:]|$)`, "($ + 1)"),
	replacing(`^\s*(continue)\b`, "break"),
	replacing(`(?:return |= )["'](_+)["']`, "$?"),
}

// Line returns versions of a line that each have one fault, the most telling first. masked is
// the line with its comments and strings blanked out. A version may not compile.
func Line(line, masked string) []string {
	var versions []string
	masked = strings.TrimRight(masked, "\r\n")
	for _, rule := range rules {
		if at := rule.pattern.FindStringSubmatchIndex(masked); at != nil {
			start, end := at[2], at[3]
			replacement := strings.ReplaceAll(rule.replacement, "$", line[start:end])
			versions = append(versions, line[:start]+replacement+line[end:])
		}
	}
	return versions
}

package results

import (
	"regexp"
	"strconv"
	"strings"
)

var (
	// earlyEnd matches the lines by which TAP and pytest say that they give up.
	earlyEnd = regexp.MustCompile(
		`^(Bail out!|INTERNALERROR> |!+ (stopping after |_pytest\.outcomes\.Exit|KeyboardInterrupt|.*Interrupted: ))`)
	// tapPlan and tapResult match a TAP stream's count of its tests and each of their results, outside any subtest.
	tapPlan   = regexp.MustCompile(`^1\.\.(\d{1,9})(?:\s|$)`)
	tapResult = regexp.MustCompile(`^(?:not )?ok\b`)
)

// Unfinished reports whether a command's output shows that a runner stopped before its last test.
// A TAP stream did if it has no plan, or fewer results than it planned.
func Unfinished(output string) bool {
	var streams, plans, planned, ran int
	for _, line := range Lines(output) {
		switch plan := tapPlan.FindStringSubmatch(line); {
		case earlyEnd.MatchString(line):
			return true
		case strings.HasPrefix(line, "TAP version "):
			streams++
		case tapResult.MatchString(line):
			ran++
		case plan != nil:
			count, _ := strconv.Atoi(plan[1]) // The pattern admits only numbers that fit.
			plans++
			planned += count
		}
	}
	return plans < streams || ran < planned
}

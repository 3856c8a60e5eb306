// Package internal embeds the guest's source, which is spread over several of the
// directories beneath this one. Package guestbin builds it.
package internal

import "embed"

// GuestSource is all that a build of the guest needs, apart from its dependencies.
// It lists the guest's own packages, and then each shared package that they import.
//
//go:embed guest/*/*.go guest/*/*.s guest/*/*.py guest/*/*.js guest/cmd guest/module.txt guest/sums.txt
//go:embed cgroup/*.go fault/*.go gitignore/*.go mux/*.go safetext/*.go sparse/*.go wire/*.go
var GuestSource embed.FS

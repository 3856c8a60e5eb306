package cgroup

import (
	"os"
	"path/filepath"
	"sync"
)

// A View is a cgroup to mount, read-only, where a container would have it. Java, Node and
// Go read their limits there, and Java accepts nothing but a real mount.
type View struct {
	Source, Target string
	// Hidden says that the cgroup is not the sandbox's own, so its files must be covered.
	Hidden bool
}

// Views returns the mounts that show a workload its limits. Call it after Complete.
func (g *Group) Views() []View {
	switch {
	case g.Missing[Memory] != nil:
		return nil
	case unified():
		return []View{{Source: g.workDir, Target: mountPoint}}
	}
	var views []View
	for _, controller := range []string{Memory, CPU} {
		views = append(views, View{
			Source: filepath.Join(v1Parent(controller), g.name), Target: filepath.Join(mountPoint, controller),
		})
	}
	return append(views, v1Bystanders()...)
}

// v1Bystanders are the controllers that limit nothing here. Java ignores every limit
// unless it finds these mounted too.
var v1Bystanders = sync.OnceValue(func() []View {
	views := []View{{Source: mountPoint + "/cpuset", Target: mountPoint + "/cpuset", Hidden: true}}
	// On most machines cpuacct shares the mount of cpu, and is then a link.
	if info, err := os.Lstat(mountPoint + "/cpuacct"); err == nil && info.IsDir() {
		views = append(views, View{Source: mountPoint + "/cpuacct", Target: mountPoint + "/cpuacct", Hidden: true})
	}
	return views
})

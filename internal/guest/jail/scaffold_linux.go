package jail

import "io/fs"

// hostsFile is the content of /etc/hosts.
const hostsFile = "127.0.0.1\tlocalhost " + Hostname + "\n::1\tlocalhost ip6-localhost ip6-loopback\n"

// An Entry is a file or folder of the scaffold.
type Entry struct {
	Name    string
	Mode    fs.FileMode
	Content string
}

// Scaffold returns the top layer of every sandbox that has an image, in depth-first
// order. It holds the mount points, and what programs expect whatever the image holds.
func Scaffold() []Entry {
	const dir = fs.ModeDir | 0o755
	return []Entry{
		{Name: "dev", Mode: dir},
		{Name: "etc", Mode: dir},
		{Name: "etc/hostname", Mode: 0o644, Content: Hostname + "\n"},
		{Name: "etc/hosts", Mode: 0o644, Content: hostsFile},
		{Name: "etc/resolv.conf", Mode: 0o644, Content: "nameserver 127.0.0.1\n"},
		{Name: "proc", Mode: dir},
		{Name: "sys", Mode: dir},
		{Name: "sys/devices", Mode: dir},
		{Name: "sys/devices/system", Mode: dir},
		{Name: "sys/devices/system/cpu", Mode: dir},
		{Name: "sys/fs", Mode: dir},
		{Name: "sys/fs/cgroup", Mode: dir},
		{Name: "sys/fs/cgroup/cpu", Mode: dir},
		{Name: "sys/fs/cgroup/cpuacct", Mode: dir},
		{Name: "sys/fs/cgroup/cpuset", Mode: dir},
		{Name: "sys/fs/cgroup/memory", Mode: dir},
		{Name: "tmp", Mode: fs.ModeDir | fs.ModeSticky | 0o777},
	}
}

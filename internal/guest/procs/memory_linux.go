package procs

import (
	"bytes"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// fastestGrowth is about how many bytes a workload can take in a second. It sets how
	// soon the next look must come.
	fastestGrowth     = 4 << 30
	minMemoryInterval = 20 * time.Millisecond
)

// enforceMemory stands in for a cgroup. If the workload is over Config.MemoryLimit, it
// kills the largest process, as the kernel would. It returns how long the next look may wait.
func (s *Supervisor) enforceMemory() time.Duration {
	limit := s.cfg.MemoryLimit
	if limit == 0 {
		return monitorInterval
	}
	processes := workload()
	var used int64
	for _, p := range processes {
		used += p.rss
	}
	if used > limit {
		// That sum is quick, but counts files, and shared pages many times over.
		var largest int
		used, largest = privateMemory(processes)
		if used > limit {
			s.memoryKills.Add(1)
			_ = unix.Kill(largest, unix.SIGKILL)
		}
	}
	return memoryInterval(limit - used)
}

// memoryInterval returns how long a workload may go unwatched with so many bytes to spare.
func memoryInterval(room int64) time.Duration {
	wait := time.Duration(float64(room) / fastestGrowth * float64(time.Second))
	return min(max(wait, minMemoryInterval), monitorInterval)
}

// oomKills counts the processes that were killed for want of memory.
func (s *Supervisor) oomKills() int { return s.cfg.Cgroup.OOMKills() + int(s.memoryKills.Load()) }

// privateMemory returns the memory of processes that the kernel could not drop, and the
// one that has most of it.
func privateMemory(processes []procStat) (total int64, largest int) {
	var most int64
	for _, p := range processes {
		// Only a process of the guest's own user shows its share of each page.
		size, ok := sumFields(p.pid, "smaps_rollup", "Pss_Anon:", "Pss_Shmem:")
		if !ok {
			size, ok = sumFields(p.pid, "status", "RssAnon:", "RssShmem:")
		}
		if !ok {
			size = p.rss
		}
		total += size
		if size > most {
			most, largest = size, p.pid
		}
	}
	return total, largest
}

// sumFields adds up sizes in one of a process's files in /proc, if it has them all.
func sumFields(pid int, file string, names ...string) (sum int64, ok bool) {
	data, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/" + file)
	for _, name := range names {
		_, rest, _ := bytes.Cut(data, []byte("\n"+name))
		number, _, _ := bytes.Cut(rest, []byte("kB"))
		kibibytes, err := strconv.ParseInt(string(bytes.TrimSpace(number)), 10, 64)
		if err != nil {
			return 0, false
		}
		sum += kibibytes << 10
	}
	return sum, true
}

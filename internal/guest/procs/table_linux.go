package procs

import (
	"bytes"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tiffin-sandbox/tiffin/internal/guest/confine"
)

// clockTick is the unit of the times in /proc, on every architecture.
const clockTick = 10 * time.Millisecond

// allPIDs lists the processes in the sandbox, but for the guest.
func allPIDs() []int {
	dir, err := os.Open("/proc")
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(-1)
	var pids []int
	for _, name := range names {
		pid, err := strconv.Atoi(name)
		if err == nil && pid != 1 {
			pids = append(pids, pid)
		}
	}
	return pids
}

// A procStat is what /proc says of a process.
type procStat struct {
	pid     int
	state   byte
	cpu     time.Duration // with that of the children that it has reaped
	rss     int64
	threads int64
}

// workload describes the workload's processes. It leaves out what the runtime
// started beside the guest, whose parent is outside the sandbox.
func workload() []procStat {
	var stats []procStat
	for _, pid := range allPIDs() {
		data, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
		// The name before the fields may hold anything, parentheses too.
		fields := bytes.Fields(data[bytes.LastIndexByte(data, ')')+1:])
		if err != nil || len(fields) < 22 {
			continue
		}
		// Fields are numbered as in proc_pid_stat(5).
		number := func(field int) int64 {
			n, _ := strconv.ParseInt(string(fields[field-3]), 10, 64)
			return n
		}
		if number(4) != 0 {
			stats = append(stats, procStat{
				pid: pid, state: fields[0][0], threads: number(20), rss: number(24) * int64(os.Getpagesize()),
				cpu: time.Duration(number(14)+number(15)+number(16)+number(17)) * clockTick,
			})
		}
	}
	return stats
}

// killTagged kills every process with a tag, and returns once none is left.
func killTagged(tag confine.Tag) {
	for pause := 100 * time.Microsecond; ; pause = min(2*pause, 100*time.Millisecond) {
		pids := stopTagged(tag)
		if len(pids) == 0 {
			return
		}
		for pid := range pids {
			_ = unix.Kill(pid, unix.SIGKILL)
		}
		time.Sleep(pause)
	}
}

// stopTagged stops the processes with a tag, until it finds no new one. Killing
// them one by one would only make room for a fork bomb.
func stopTagged(tag confine.Tag) map[int]bool {
	stopped := make(map[int]bool)
	for range 64 {
		settled := true
		for _, pid := range allPIDs() {
			if stopped[pid] {
				continue
			}
			switch got, alive := confine.TagOf(pid); {
			case !alive:
				// The process may have left a child that the list missed.
				settled = false
			case got == tag:
				_ = unix.Kill(pid, unix.SIGSTOP)
				stopped[pid], settled = true, false
			}
		}
		if settled {
			break
		}
	}
	return stopped
}

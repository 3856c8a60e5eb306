package procs

import (
	"errors"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/tiffin-sandbox/tiffin/internal/guest/account"
)

// MappedFiles returns the paths of the files that the workload can write through its
// memory, and whether every process could be looked into.
func MappedFiles() (paths []string, areAll bool) {
	for _, p := range liveProcesses() {
		table, err := readMappings(p.pid)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, false
		}
		for line := range strings.Lines(table) {
			// A line is the addresses, the rights, three numbers and any path.
			_, rest, _ := strings.Cut(line, " ")
			rights, _, _ := strings.Cut(rest, " ")
			isSharedWritable := strings.Contains(rights, "w") && strings.HasSuffix(rights, "s")
			if at := strings.Index(line, " /"); at >= 0 && isSharedWritable {
				paths = append(paths, strings.ReplaceAll(strings.TrimSuffix(line[at+1:], "\n"), `\012`, "\n"))
			}
		}
	}
	return paths, true
}

// readMappings reads a process's table of mappings, which only its own user may.
func readMappings(pid int) (string, error) {
	dir := "/proc/" + strconv.Itoa(pid)
	var stat unix.Stat_t
	if err := unix.Stat(dir, &stat); err != nil {
		return "", err
	}
	var table []byte
	owner := account.User{UID: stat.Uid, GID: stat.Gid}
	err := owner.Do(func() (err error) {
		table, err = os.ReadFile(dir + "/maps")
		return err
	})
	return string(table), err
}

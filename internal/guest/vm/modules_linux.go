package vm

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"
)

// loadBootModules loads the drivers, and has the kernel ask this program for more.
func loadBootModules() error {
	if err := loadModules(BootModules); err != nil {
		return err
	}
	// A kernel without modules has no such setting.
	if err := os.WriteFile("/proc/sys/kernel/modprobe", []byte("/"+Program), 0); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// modprobe answers the kernel, which runs "PROGRAM -q -- NAME" for a module that it
// lacks. Only netfilter's are to be had, so a sandbox that never gets a network does
// not wait for them, and a workload can bring in no other.
func modprobe(args []string) error {
	// Its kind of socket, and nftables where that is built in.
	if !slices.Contains(args, "net-pf-16-proto-12") && !slices.Contains(args, "nfnetlink-subsys-10") {
		return fmt.Errorf("no module for %q", args)
	}
	return loadModules(NetworkModules)
}

// loadModules loads the modules in a folder, which a minimal kernel does without.
func loadModules(dir string) error {
	entries, err := os.ReadDir("/" + dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, entry := range entries {
		module, err := os.ReadFile(path.Join("/", dir, entry.Name()))
		if err == nil {
			err = unix.InitModule(module, "")
		}
		if err != nil && !errors.Is(err, unix.EEXIST) {
			return fmt.Errorf("load the module %s: %w: check that the modules belong to the kernel", entry.Name(), err)
		}
	}
	return nil
}

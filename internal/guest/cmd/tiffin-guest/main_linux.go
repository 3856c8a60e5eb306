// Command tiffin-guest is PID 1 in a sandbox. Tiffin starts it; users do not.
package main

import (
	"fmt"
	"os"
	"path"

	"github.com/tiffin-sandbox/tiffin/internal/guest/container"
	"github.com/tiffin-sandbox/tiffin/internal/guest/distro"
	"github.com/tiffin-sandbox/tiffin/internal/guest/jail"
	"github.com/tiffin-sandbox/tiffin/internal/guest/sudo"
	"github.com/tiffin-sandbox/tiffin/internal/guest/vm"
)

// commands has a set of subcommands for each way of being started.
var commands = []map[string]func(args []string) error{
	jail.Commands,
	container.Commands,
	distro.Commands,
	container.PodCommands,
	vm.Commands,
}

func main() {
	// A setuid copy must do nothing else, whatever it is called.
	if sudo.IsSetuid() || len(os.Args) > 0 && path.Base(os.Args[0]) == sudo.Name {
		fmt.Fprintln(os.Stderr, "sudo:", sudo.Run(os.Args[1:]))
		os.Exit(1)
	}
	for _, set := range commands {
		if len(os.Args) < 2 || set[os.Args[1]] == nil {
			continue
		}
		if err := set[os.Args[1]](os.Args[2:]); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	fmt.Fprintln(os.Stderr, "This is the program that Tiffin runs inside a sandbox. Name it in TIFFIN_GUEST.")
	os.Exit(2)
}

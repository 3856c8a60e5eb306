// Command tiffin-guest is PID 1 in a sandbox. Tiffin starts it; users do not.
package main

import (
	"fmt"
	"os"

	"github.com/tiffin-sandbox/tiffin/internal/guest/container"
	"github.com/tiffin-sandbox/tiffin/internal/guest/distro"
	"github.com/tiffin-sandbox/tiffin/internal/guest/jail"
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

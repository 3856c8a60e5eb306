// Command tiffin-guest is PID 1 in a sandbox. Tiffin starts it; users do not.
package main

import (
	"fmt"
	"os"

	"github.com/tiffin-sandbox/tiffin/internal/guest/jail"
)

func main() {
	if len(os.Args) < 2 || jail.Commands[os.Args[1]] == nil {
		fmt.Fprintln(os.Stderr, "This is the program that Tiffin runs inside a sandbox. Name it in TIFFIN_GUEST.")
		os.Exit(2)
	}
	if err := jail.Commands[os.Args[1]](os.Args[2:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

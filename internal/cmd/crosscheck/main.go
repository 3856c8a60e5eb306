// Crosscheck type-checks the workspace, with its tests and dependencies, for each
// OS/ARCH that it is given. Unlike go vet it compiles nothing, which for the
// backends' and the models' clients takes minutes a system.
package main

import (
	"log"
	"os"
	"strings"

	"golang.org/x/tools/go/packages"
)

func main() {
	log.SetFlags(0)
	for _, target := range os.Args[1:] {
		system, arch, _ := strings.Cut(target, "/")
		loaded, err := packages.Load(&packages.Config{
			Mode:  packages.NeedTypes | packages.NeedSyntax | packages.NeedImports | packages.NeedDeps,
			Env:   append(os.Environ(), "GOOS="+system, "GOARCH="+arch, "CGO_ENABLED=0"),
			Tests: true,
		}, "work")
		if err != nil {
			log.Fatalf("%s: %v", target, err)
		}
		if n := packages.PrintErrors(loaded); n > 0 {
			log.Fatalf("%s: %d errors", target, n)
		}
	}
}

// Crosscheck type-checks and vets the workspace, with its tests, for each OS/ARCH
// that it is given. It has go vet's analyzers but compiles nothing, which for the
// backends' and the models' clients takes minutes a system.
package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"strings"

	"golang.org/x/tools/go/analysis/checker"
	"golang.org/x/tools/go/analysis/suite/vet"
	"golang.org/x/tools/go/packages"
)

func main() {
	log.SetFlags(0)
	for _, target := range os.Args[1:] {
		if err := check(target, "work"); err != nil {
			log.Fatalf("%s: %v", target, err)
		}
	}
}

// check returns all that is wrong with the packages that match a pattern.
func check(target, pattern string) error {
	system, arch, _ := strings.Cut(target, "/")
	loaded, err := packages.Load(&packages.Config{
		Mode:  packages.LoadAllSyntax | packages.NeedModule,
		Env:   append(os.Environ(), "GOOS="+system, "GOARCH="+arch, "CGO_ENABLED=0"),
		Tests: true,
	}, pattern)
	if err != nil {
		return err
	}
	var faults []error
	for pkg := range packages.Postorder(loaded) {
		for _, err := range pkg.Errors {
			faults = append(faults, err)
		}
	}
	if faults != nil {
		return errors.Join(faults...)
	}

	graph, err := checker.Analyze(vet.Suite, loaded, nil)
	if err != nil {
		return err
	}
	for _, action := range graph.Roots {
		faults = append(faults, action.Err)
		for _, d := range action.Diagnostics {
			faults = append(faults, fmt.Errorf("%s: %s", action.Package.Fset.Position(d.Pos), d.Message))
		}
	}
	return errors.Join(faults...)
}

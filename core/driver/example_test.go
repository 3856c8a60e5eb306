package driver_test

import (
	"context"
	"fmt"
	"os/exec"

	"github.com/tiffin-sandbox/tiffin/core/driver"
)

// Adapter holds the settings of a runtime that is driven through its command line.
type Adapter struct {
	Program string
}

func (Adapter) Name() string { return "mine" }

func (a Adapter) Open(context.Context, driver.Host) (driver.Driver, error) {
	path, err := exec.LookPath(a.Program)
	if err != nil {
		return nil, fmt.Errorf("%w: %s is not on PATH: install it", driver.ErrUnavailable, a.Program)
	}
	return &cliDriver{program: path}, nil
}

// A cliDriver has the five methods of a Driver, which are left out here.
type cliDriver struct {
	driver.Driver
	program string
}

// An adapter's package registers its default settings from init.
func ExampleRegister() {
	driver.Register(Adapter{Program: "myruntime"})
}

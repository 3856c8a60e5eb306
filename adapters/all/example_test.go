package all_test

import (
	"fmt"

	_ "github.com/tiffin-sandbox/tiffin/adapters/all"
	"github.com/tiffin-sandbox/tiffin/core/driver"
)

// These are the names that Options.Backend and TIFFIN_BACKEND then take.
func Example() {
	fmt.Println(driver.Names())
	// Output: [apple docker firecracker kubernetes local wsl]
}

// Package all registers every adapter that ships with Tiffin. Import it for that
// effect, or import only the adapters that you use for a smaller program.
package all

import (
	_ "github.com/tiffin-sandbox/tiffin/adapters/apple"       // a VM each, on macOS
	_ "github.com/tiffin-sandbox/tiffin/adapters/docker"      // containers
	_ "github.com/tiffin-sandbox/tiffin/adapters/firecracker" // microVMs
	_ "github.com/tiffin-sandbox/tiffin/adapters/kubernetes"  // pods
	_ "github.com/tiffin-sandbox/tiffin/adapters/local"       // Linux namespaces
	_ "github.com/tiffin-sandbox/tiffin/adapters/remote"      // a server
	_ "github.com/tiffin-sandbox/tiffin/adapters/wsl"         // Linux namespaces in WSL 2, on Windows
)

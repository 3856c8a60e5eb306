package agent

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/core/driver"
	"github.com/tiffin-sandbox/tiffin/internal/textfile"
)

// A CLI that the sandbox cannot see is copied here. A mount would tie the sandbox to a
// path that the next upgrade removes.
const (
	installDir = "/opt/tiffin-agent"
	stampFile  = installDir + "/stamp"
	modulesDir = "node_modules"
)

// install returns the path of the program in a sandbox. It copies the host's there if the
// sandbox has none, or an older copy.
func (a *Agent) install(ctx context.Context, sb *core.Sandbox) (string, error) {
	if path, found := a.findInSandbox(ctx, sb); found {
		return path, nil
	}
	if err := a.CheckInstalled(); err != nil {
		return "", err
	}
	if runtime.GOOS != "linux" {
		return "", fmt.Errorf("your %s is not built for Linux: give an --image or a --setup that has it", a.name)
	}
	copies, inside, err := planCopies(a.program)
	if err != nil {
		return "", err
	}
	stamp, err := stampOf(copies)
	if err != nil {
		return "", err
	}

	files := sb.Files.As(root)
	if old, err := files.Read(ctx, stampFile); err == nil && bytes.Equal(old, stamp) {
		return inside, nil
	}
	if err := files.RemoveAll(ctx, installDir); err != nil {
		return "", err
	}
	for _, target := range slices.Sorted(maps.Keys(copies)) {
		if _, err := files.CopyIn(ctx, copies[target], target, core.CopyOptions{}); err != nil {
			return "", err
		}
	}
	// The host's files may be for their owner alone.
	openToAll := core.Command{Args: []string{"chmod", "-R", "a+rX", installDir}, User: root}
	if err := runScript(ctx, sb, openToAll); err != nil {
		return "", err
	}
	return inside, files.Write(ctx, stampFile, stamp)
}

// findInSandbox looks for the host's own file in the host image, and in any other for a
// program of that name.
func (a *Agent) findInSandbox(ctx context.Context, sb *core.Sandbox) (path string, found bool) {
	info, err := sb.Info(ctx)
	if err != nil {
		return "", false // The next call says why.
	}
	if driver.ParseImage(info.Image).Kind == driver.HostImage && a.program != "" {
		_, err := sb.Files.Stat(ctx, a.program)
		return a.program, err == nil
	}
	name := filepath.Base(a.profile.Program)
	return name, runScript(ctx, sb, core.Exec("sh", "-c", `command -v "$0"`, name)) == nil
}

// planCopies returns the host's files and folders that a program needs, by their paths in
// the sandbox, and the program's own path there.
func planCopies(program string) (copies map[string]string, inside string, err error) {
	pkg, name := findPackage(program)
	if pkg == "" {
		inside = path.Join(installDir, filepath.Base(program))
		return map[string]string{inside: program}, inside, nil
	}
	copies = make(map[string]string)
	inside = path.Join(installDir, modulesDir, name, strings.TrimPrefix(program, pkg))
	return copies, inside, addPackage(copies, name, pkg)
}

// findPackage returns the folder and the name of the npm package that holds a file, if one does.
func findPackage(file string) (dir, name string) {
	const marker = "/" + modulesDir + "/"
	at := strings.LastIndex(file, marker)
	if at < 0 {
		return "", ""
	}
	parts := strings.Split(file[at+len(marker):], "/")
	name = parts[0]
	if strings.HasPrefix(name, "@") && len(parts) > 1 {
		name += "/" + parts[1]
	}
	return file[:at+len(marker)] + name, name
}

// addPackage adds an npm package to some copies, and those that it needs from outside its folder.
func addPackage(copies map[string]string, name, dir string) error {
	target := path.Join(installDir, modulesDir, name)
	if copies[target] != "" {
		return nil
	}
	copies[target] = dir
	text, err := os.ReadFile(filepath.Join(dir, "package.json"))
	if err != nil {
		return err
	}
	var manifest struct{ Dependencies, OptionalDependencies map[string]string }
	if err := json.Unmarshal([]byte(textfile.Decode(text)), &manifest); err != nil {
		return fmt.Errorf("%s/package.json: %w", dir, err)
	}
	needed := slices.Collect(maps.Keys(manifest.Dependencies))
	needed = slices.AppendSeq(needed, maps.Keys(manifest.OptionalDependencies))
	for _, dependency := range needed {
		found := resolvePackage(dir, dependency)
		if found == "" || strings.HasPrefix(found, dir+"/") {
			continue
		}
		if err := addPackage(copies, dependency, found); err != nil {
			return err
		}
	}
	return nil
}

// resolvePackage returns the folder that Node would load a package from, or "".
func resolvePackage(from, name string) string {
	for ; filepath.IsLocal(name) && from != "/"; from = filepath.Dir(from) {
		if found, err := filepath.EvalSymlinks(filepath.Join(from, modulesDir, name)); err == nil {
			return found
		}
	}
	return ""
}

// stampOf returns a text that changes when any of the copies is installed anew.
func stampOf(copies map[string]string) (stamp []byte, err error) {
	for _, source := range slices.Sorted(maps.Values(copies)) {
		info, err := os.Stat(source)
		if err != nil {
			return nil, err
		}
		stamp = fmt.Appendf(stamp, "%x\n", sha256.Sum256(fmt.Append(nil, source, info.Size(), info.ModTime())))
	}
	return stamp, nil
}

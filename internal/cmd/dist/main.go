// Command dist builds an archive of the programs into ./dist for each OS/ARCH that
// it is given. `make dist` runs it from the root of the repository.
package main

import (
	"archive/tar"
	"archive/zip"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

var (
	programs = []string{"./cmd/tiffin", "./agents/cmd/tiffin-review"}
	texts    = []string{"LICENSE", "README.md"}
)

func main() {
	for _, target := range os.Args[1:] {
		if err := build(target); err != nil {
			log.Fatalf("%s: %v", target, err)
		}
	}
}

func build(target string) error {
	goos, goarch, ok := strings.Cut(target, "/")
	if !ok {
		return errors.New("a target is OS/ARCH, such as linux/amd64")
	}
	stage, err := os.MkdirTemp("", "tiffin-dist-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(stage)
	name := fmt.Sprintf("tiffin-%s-%s", goos, goarch)
	dir := filepath.Join(stage, name)
	if err := gather(dir, goos, goarch); err != nil {
		return err
	}

	suffix, pack := ".tar.gz", packTar
	if goos == "windows" {
		suffix, pack = ".zip", packZip
	}
	archive, err := os.Create(filepath.Join("dist", name+suffix))
	if err != nil {
		return err
	}
	return errors.Join(pack(archive, os.DirFS(stage)), archive.Close())
}

// gather fills dir with the programs and their manual.
func gather(dir, goos, goarch string) error {
	if err := os.CopyFS(filepath.Join(dir, "docs"), os.DirFS("docs")); err != nil {
		return err
	}
	for _, name := range texts {
		text, err := os.ReadFile(name)
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, name), text, 0o644)
		}
		if err != nil {
			return err
		}
	}
	cmd := exec.Command("go", append([]string{"build", "-trimpath", "-ldflags=-s -w", "-o", dir}, programs...)...)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+goos, "GOARCH="+goarch)
	cmd.Stderr = os.Stderr
	return cmd.Run()
}

func packTar(w io.Writer, files fs.FS) error {
	compressed := gzip.NewWriter(w)
	archive := tar.NewWriter(compressed)
	return errors.Join(archive.AddFS(files), archive.Close(), compressed.Close())
}

func packZip(w io.Writer, files fs.FS) error {
	archive := zip.NewWriter(w)
	return errors.Join(archive.AddFS(files), archive.Close())
}

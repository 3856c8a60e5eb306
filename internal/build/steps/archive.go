package steps

import (
	"archive/tar"
	"bufio"
	"cmp"
	"compress/bzip2"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"os/exec"
	"path"
	"strings"

	"github.com/klauspost/compress/zstd"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// ErrNotArchive is a file that does not start as a tar archive.
var ErrNotArchive = fault.Invalid.Errorf("it is not a tar archive")

// WalkArchive visits the entries of a tar archive, which may be compressed as Docker allows.
// If the error is ErrNotArchive, it has visited none.
func WalkArchive(ctx context.Context, r io.Reader, visit Visit) error {
	plain, err := decompress(ctx, bufio.NewReader(r))
	if err != nil {
		return err
	}
	defer plain.Close()
	entries := tar.NewReader(plain)
	for isFirst := true; ; isFirst = false {
		header, err := entries.Next()
		switch {
		case err != nil && isFirst:
			return ErrNotArchive
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fault.Invalid.Errorf("the archive is damaged: %w", err)
		}
		if err := visit(header, entries); err != nil {
			return err
		}
	}
}

func decompress(ctx context.Context, r *bufio.Reader) (io.ReadCloser, error) {
	start, _ := r.Peek(6) // A shorter file is no archive, as its reader will find.
	switch startsWith := func(magic string) bool { return strings.HasPrefix(string(start), magic) }; {
	case startsWith("\x1f\x8b\x08"):
		return gzip.NewReader(r)
	case startsWith("BZh"):
		return io.NopCloser(bzip2.NewReader(r)), nil
	case startsWith("\x28\xb5\x2f\xfd"):
		decoder, err := zstd.NewReader(r)
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	case startsWith("\xfd7zXZ\x00"):
		return decompressXZ(ctx, r)
	}
	return io.NopCloser(r), nil
}

// decompressXZ uses the program xz, as Docker does.
func decompressXZ(ctx context.Context, r io.Reader) (io.ReadCloser, error) {
	reader, writer := io.Pipe()
	cmd := exec.CommandContext(ctx, "xz", "--decompress", "--memlimit=1GiB")
	cmd.Stdin, cmd.Stdout = r, writer
	if err := cmd.Start(); err != nil {
		return nil, fault.Unsupported.Errorf("it is compressed with xz: install that program (xz-utils)")
	}
	go func() { writer.CloseWithError(cmd.Wait()) }()
	return reader, nil
}

// TreeIn returns a file or a folder of a sandbox.
func TreeIn(ctx context.Context, sb *core.Sandbox, name string) Tree {
	walk := func(visit Visit) error {
		reader, writer := io.Pipe()
		read := make(chan error, 1)
		go func() {
			read <- sb.Files.ReadArchive(ctx, name, writer)
			_ = writer.Close()
		}()
		err := WalkArchive(ctx, reader, visit)
		_ = reader.Close()
		if readErr := <-read; !errors.Is(readErr, io.ErrClosedPipe) {
			return cmp.Or(readErr, err)
		}
		return err
	}
	return Tree{Name: path.Base(name), Walk: walk}
}

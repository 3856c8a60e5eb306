package changes

import (
	"archive/tar"
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"golang.org/x/sys/unix"
)

// FuzzApply makes each entry of three bytes: a type, a name and a link's target. They
// choose among paths that stay in the test's folder even if Apply lets them out.
func FuzzApply(f *testing.F) {
	kinds := []byte{tar.TypeReg, tar.TypeDir, tar.TypeSymlink, tar.TypeLink, tar.TypeFifo, tar.TypeChar}
	names := []string{"l", "l/victim", "l/new", "l/.wh.victim", ".wh.l", "l/l", "l/l/victim", "../out/victim", ".wh...", "h", "."}
	f.Add([]byte{2, 0, 0, 1, 0, 0, 0, 1, 0})
	f.Add([]byte{2, 0, 1, 3, 9, 4, 0, 9, 0})
	f.Fuzz(func(t *testing.T, script []byte) {
		dir := t.TempDir()
		root, outside := filepath.Join(dir, "root"), filepath.Join(dir, "out")
		victim := filepath.Join(outside, "victim")
		if err := errors.Join(os.Mkdir(root, 0o700), os.Mkdir(outside, 0o700), os.WriteFile(victim, []byte("safe"), 0o600)); err != nil {
			t.Fatal(err)
		}
		targets := []string{outside, victim, "../out", "../out/victim", "l", "l/victim"}
		var layer bytes.Buffer
		archive := tar.NewWriter(&layer)
		for entry := range slices.Chunk(script[:len(script)/3*3], 3) {
			if err := archive.WriteHeader(&tar.Header{
				Typeflag: kinds[int(entry[0])%len(kinds)], Name: names[int(entry[1])%len(names)], Linkname: targets[int(entry[2])%len(targets)],
				Mode: 0o777, Uid: os.Getuid(), Gid: os.Getgid(),
			}); err != nil {
				t.Fatal(err)
			}
		}
		_ = new(Tracker).applyTo(root, &layer) // it may refuse, or do something harmless

		var file, folder unix.Stat_t
		entries, err := os.ReadDir(outside)
		if err = errors.Join(err, unix.Lstat(victim, &file), unix.Lstat(outside, &folder)); err != nil || len(entries) != 1 ||
			file.Size != 4 || file.Mode&0o777 != 0o600 || file.Nlink != 1 || folder.Mode&0o777 != 0o700 {
			t.Errorf("outside the root there is now %v, with %+v in %+v (%v)", entries, file, folder, err)
		}
	})
}

package repo

import (
	"archive/tar"
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

const (
	// defaultBranch is for a checkout that is on no branch.
	defaultBranch = "main"

	// Commits in a sandbox are by this author, whom Apply replaces with the user.
	standInName  = "Tiffin"
	standInEmail = "sandbox@tiffin.invalid"

	// verbatim has git store files as they are on disk, which is how the one commit has them.
	verbatim = "* -text -filter -ident -working-tree-encoding\n"
)

// writeGitDir adds the copy's .git to a layer, and returns the commit that is checked out.
// Its configuration is Tiffin's own, and it has no hooks and no remote.
func (l *layerWriter) writeGitDir(ctx context.Context) (commit string, err error) {
	c := l.checkout
	l.addFolder(".git")
	l.addFile(".git/"+wire.OpaqueName, nil) // The image may have a repository there.
	l.addFolder(".git/objects")
	l.addFolder(".git/objects/pack")
	entries := l.index
	if c.history != nil {
		commit = c.history.head
		entries, err = l.writeHistory(ctx)
	} else {
		commit, err = l.writeOnlyCommit()
	}
	if err != nil {
		return "", err
	}

	l.addFolder(".git/refs")
	l.addFolder(".git/info")
	l.addFile(".git/info/exclude", []byte(c.outerIgnores()))
	refs := []string{commit + " refs/heads/" + c.branch}
	if c.history == nil {
		l.addFile(".git/info/attributes", []byte(verbatim))
	} else {
		refs = append(refs, c.history.tags...)
	}
	if c.history != nil && len(c.history.shallow) > 0 {
		l.addFile(".git/shallow", joinLines(c.history.shallow))
	}
	l.addFile(".git/packed-refs", joinLines(refs))
	l.addFile(".git/HEAD", []byte("ref: refs/heads/"+c.branch+"\n"))
	l.addFile(".git/config", c.gitConfig())
	l.addFile(".git/index", encodeIndex(entries, c.Repo.SHA256))
	return commit, l.err
}

// writeOnlyCommit commits the files that the layer has, and adds the pack that holds them.
func (l *layerWriter) writeOnlyCommit() (string, error) {
	slices.SortFunc(l.index, func(a, b indexEntry) int { return strings.Compare(a.name, b.name) })
	tree, err := l.pack.addTree(l.index, 0)
	if err != nil {
		return "", err
	}
	author := fmt.Sprintf("%s <%s> %d +0000", standInName, standInEmail, max(l.modTime.Unix(), 0))
	text := fmt.Appendf(nil, "tree %x\nauthor %s\ncommitter %[2]s\n\nThe checkout as it was copied\n", tree, author)
	id, err := l.pack.addBytes(commitObject, text)
	if err != nil {
		return "", err
	}

	name := fmt.Sprintf(".git/objects/pack/pack-%x", id)
	if err := l.archive.WriteHeader(l.gitHeader(name+".pack", l.pack.packSize())); err != nil {
		return "", err
	}
	index, err := l.pack.writePack(l.archive)
	l.addFile(name+".idx", index)
	return hex.EncodeToString(id), err
}

// writeHistory adds the packs of the checkout's history, and returns the entries of its index.
func (l *layerWriter) writeHistory(ctx context.Context) ([]indexEntry, error) {
	git, history := hostGit{dir: l.checkout.Dir}, l.checkout.history
	if err := history.pack(ctx, git, l.scratch); err != nil {
		return nil, err
	}
	files, err := os.ReadDir(filepath.Join(l.scratch, "pack"))
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		header := l.gitHeader(".git/objects/pack/"+file.Name(), 0)
		if _, err := l.copyFile(filepath.Join(l.scratch, "pack", file.Name()), header); err != nil {
			return nil, err
		}
	}
	return history.indexEntries(ctx, git)
}

func (l *layerWriter) gitHeader(name string, size int64) *tar.Header {
	header := l.header(name, 0o644, l.modTime)
	header.Typeflag, header.Size = tar.TypeReg, size
	return header
}

// addFolder and addFile keep the first error in l.err.
func (l *layerWriter) addFolder(name string) {
	header := l.header(name+"/", 0o755, l.modTime)
	header.Typeflag = tar.TypeDir
	l.err = cmp.Or(l.err, l.archive.WriteHeader(header))
}

func (l *layerWriter) addFile(name string, content []byte) {
	l.err = cmp.Or(l.err, l.archive.WriteHeader(l.gitHeader(name, int64(len(content)))))
	if l.err == nil {
		_, l.err = l.archive.Write(content)
	}
}

func (c *Checkout) gitConfig() []byte {
	lines := []string{"[core]", "repositoryformatversion = 0"}
	if c.Repo.SHA256 {
		lines = []string{"[extensions]", "objectformat = sha256", "[core]", "repositoryformatversion = 1"}
	}
	if c.history != nil {
		lines = append(lines, c.history.settings...)
	}
	return joinLines(append(lines, "[user]", "name = "+standInName, "email = "+standInEmail))
}

// outerIgnores returns the rules that hold in the checkout and are in none of its files.
// In the copy of a subfolder, those that name a path would name another.
func (c *Checkout) outerIgnores() string {
	var rules strings.Builder
	for _, dir := range slices.Sorted(maps.Keys(c.Repo.Ignores)) {
		for line := range strings.SplitSeq(c.Repo.Ignores[dir], "\n") {
			namesPath := strings.Contains(strings.TrimRight(line, "/\r "), "/")
			if line != "" && line[0] != '#' && (c.Repo.Prefix == "" || !namesPath) {
				rules.WriteString(line + "\n")
			}
		}
	}
	return rules.String()
}

func joinLines(lines []string) []byte { return []byte(strings.Join(lines, "\n") + "\n") }

package repo

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/tiffin-sandbox/tiffin/internal/control"
	"github.com/tiffin-sandbox/tiffin/internal/safetext"
	"github.com/tiffin-sandbox/tiffin/internal/wire"
)

// This file reads the commits that were made in a sandbox. The sandbox's own git runs there,
// and all that it prints is taken as data. The host's git never sees the sandbox's objects.

const (
	// maxCommits is how many commits one Apply brings home.
	maxCommits = 1000
	// maxListing bounds what git may say of the commits, and maxBlobs the files of one commit.
	maxListing = 64 << 20
	maxBlobs   = 2 << 30
	gitTimeout = 10 * time.Minute

	exitNotFound = 127
)

var (
	errRewritten = refusal{reason: "they do not follow from those that the checkout already has"}
	errNoGit     = errors.New("the sandbox has no git")
)

// A sandboxCommit is a commit in a sandbox, as a change to the one before it.
type sandboxCommit struct {
	id string
	// author is a name, an address in angle brackets, and a time.
	author  string
	message string
	changes []committedChange
}

// A committedChange is what a commit does to one path of the copy.
type committedChange struct {
	name          string
	before, after treeEntry
}

func (c sandboxCommit) subject() string {
	subject, _, _ := strings.Cut(c.message, "\n")
	return subject
}

// A sandboxGit runs git in a sandbox's copy of a checkout.
type sandboxGit struct {
	commands control.Commands
	dir      string
}

// stream runs a command, whose output may have up to limit bytes. A failure of git's is a refusal.
func (g sandboxGit) stream(ctx context.Context, input string, output io.Writer, limit int, args ...string) error {
	req := wire.StartRequest{
		Args: wire.Convert[wire.Text](append([]string{"git"}, args...)), Dir: wire.Text(g.dir),
		Timeout: gitTimeout, Stdin: true,
	}
	var complaint []byte
	outcome, err := g.commands.Run(ctx, req, control.Streams{
		Stdin: strings.NewReader(input),
		Output: func(chunk control.Chunk) (err error) {
			limit -= len(chunk.Data)
			switch {
			case limit < 0:
				return refusal{reason: "they are too large"}
			case chunk.Stderr:
				complaint = append(complaint, chunk.Data...)
			default:
				_, err = output.Write(chunk.Data)
			}
			return err
		},
	})
	switch {
	case err != nil:
		return err
	case outcome.Exit.ExitCode == exitNotFound:
		return errNoGit
	case outcome.Exit.ExitCode != 0:
		said := safetext.Printable(string(bytes.TrimSpace(complaint)))
		return refusal{reason: fmt.Sprintf("the sandbox's git cannot read them: %.200s", said)}
	}
	return nil
}

func (g sandboxGit) run(ctx context.Context, args ...string) (string, error) {
	var out strings.Builder
	err := g.stream(ctx, "", &out, maxListing, args...)
	return out.String(), err
}

// commitsSince returns the ids of the commits that lead from one to HEAD, oldest first. A
// merge stands for all that it brought in. With errRewritten, it still returns them.
func (g sandboxGit) commitsSince(ctx context.Context, base string) ([]string, error) {
	out, err := g.run(ctx, "rev-list", "--first-parent", "--parents", "--reverse", "HEAD", "--not", base, "--")
	if err != nil {
		return nil, err
	}
	var ids, firstParents []string
	for line := range strings.Lines(out) {
		fields := strings.Fields(line)
		if len(fields) == 0 || !isObjectID(fields[0]) {
			return nil, refusal{reason: "the sandbox's git lists something else"}
		}
		if ids == nil {
			firstParents = fields[1:]
		}
		ids = append(ids, fields[0])
	}
	if ids == nil || slices.Contains(firstParents, base) {
		return ids, nil
	}
	// A commit that amends the base has its parents, and comes home as a further commit.
	baseParents, err := g.run(ctx, "rev-parse", base+"^@")
	if err == nil && !slices.Equal(strings.Fields(baseParents), firstParents) {
		err = errRewritten
	}
	return ids, err
}

func isObjectID(id string) bool {
	_, err := hex.DecodeString(id)
	return err == nil && (len(id) == 2*sha1.Size || len(id) == 2*sha256.Size)
}

// readCommit describes a commit, and how it differs from another.
func (g sandboxGit) readCommit(ctx context.Context, id, previous string) (sandboxCommit, error) {
	commit := sandboxCommit{id: id}
	text, err := g.run(ctx, "cat-file", "commit", id)
	if err != nil {
		return commit, err
	}
	// No escape sequence may reach the user's `git log`.
	text = strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return -1
		}
		return r
	}, text)
	headers, message, _ := strings.Cut(text, "\n\n")
	commit.message = message
	for line := range strings.SplitSeq(headers, "\n") {
		if author, ok := strings.CutPrefix(line, "author "); ok {
			commit.author = author
		}
	}

	out, err := g.run(ctx, "diff-tree", "-r", "-z", "--no-renames", "--no-abbrev", previous, id, "--")
	// Each change is ":MODE MODE ID ID STATUS" and then a path.
	for pair := range slices.Chunk(splitAtZeros(out), 2) {
		facts := strings.Fields(strings.TrimPrefix(pair[0], ":"))
		if len(pair) != 2 || len(facts) != 5 || !isObjectID(facts[2]) || !isObjectID(facts[3]) {
			return commit, refusal{reason: "the sandbox's git lists something else"}
		}
		change := committedChange{name: pair[1], before: entryOf(facts[0], facts[2]), after: entryOf(facts[1], facts[3])}
		commit.changes = append(commit.changes, change)
	}
	return commit, err
}

// entryOf returns an entry as diff-tree gives it, where a mode of zeros is none.
func entryOf(mode, id string) treeEntry {
	if strings.Trim(mode, "0") == "" {
		return treeEntry{}
	}
	return treeEntry{mode: mode, id: id}
}

// saveBlobs puts the contents of each of some objects in a file of dir, named by its id.
func (g sandboxGit) saveBlobs(ctx context.Context, ids []string, dir string) error {
	batch, err := os.Create(filepath.Join(dir, "batch"))
	if err != nil {
		return err
	}
	defer batch.Close()
	if err := g.stream(ctx, string(joinLines(ids)), batch, maxBlobs, "cat-file", "--batch"); err != nil {
		return err
	}
	answers := bufio.NewReader(io.NewSectionReader(batch, 0, maxBlobs))
	for _, id := range ids {
		// Each answer is the line "ID blob SIZE", the contents and a newline.
		header, _ := answers.ReadSlice('\n')
		var size int64
		if _, err := fmt.Sscanf(string(header), id+" blob %d", &size); err != nil {
			return refusal{reason: "the sandbox's git lacks one of their files"}
		}
		file, err := os.Create(filepath.Join(dir, id))
		if err != nil {
			return err
		}
		_, err = io.CopyN(file, answers, size)
		if err := errors.Join(err, file.Close()); err != nil {
			return err
		}
		_, _ = answers.Discard(1) // If it is missing, so is the next answer.
	}
	return nil
}

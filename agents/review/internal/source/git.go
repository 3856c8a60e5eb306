// Package source reads the two sides of a change out of a git repository.
//
// The repository may be a stranger's, so git is asked only for its names and
// objects. Those are copied to a scratch repository with no configuration, where
// all comparing and patching is done.
package source

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
)

// A git runs commands in one repository.
type git struct {
	dir       string
	args, env []string
}

// theirs returns the git of a work tree, with each setting overridden by which a
// command that only reads could start a program, fetch, or read another folder.
func theirs(top string) git {
	return git{
		dir: top,
		args: []string{
			"--work-tree=.", "--no-replace-objects", "-c", "core.fsmonitor=", "-c", "core.hooksPath=" + os.DevNull,
		},
		// The user's own settings stay, since safe.directory is among them.
		env: append(environ("GIT_CONFIG_"), "GIT_ALLOW_PROTOCOL=none", "GIT_NO_LAZY_FETCH=1", "GIT_OPTIONAL_LOCKS=0"),
	}
}

// ours returns the git of a scratch repository, which reads nobody's settings.
func ours(dir string) git {
	return git{
		dir: dir,
		args: []string{
			"-c", "core.compression=0", "-c", "core.quotePath=false", "-c", "core.ignoreCase=false",
			"-c", "core.attributesFile=", "-c", "core.excludesFile=",
		},
		env: append(environ(), "GIT_DIR="+dir, "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL="+os.DevNull),
	}
}

// environ returns the environment without git's variables, but for those with a
// prefix to keep. Inside a hook, they would point at the hook's own repository.
func environ(keep ...string) []string {
	return slices.DeleteFunc(os.Environ(), func(entry string) bool {
		kept := slices.ContainsFunc(keep, func(prefix string) bool { return strings.HasPrefix(entry, prefix) })
		return strings.HasPrefix(entry, "GIT_") && !kept
	})
}

func (g git) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "git", slices.Concat([]string{"--no-pager"}, g.args, args)...)
	cmd.Dir, cmd.Env = g.dir, g.env
	return cmd
}

// errNo is the silent failure by which some of git's commands answer no.
var errNo = errors.New("git failed")

// run returns what a command prints.
func (g git) run(ctx context.Context, stdin io.Reader, args ...string) (string, error) {
	cmd := g.command(ctx, args...)
	cmd.Stdin = stdin
	out, err := cmd.Output()
	switch exit, failed := errors.AsType[*exec.ExitError](err); {
	case ctx.Err() != nil:
		return "", context.Cause(ctx)
	case failed && len(exit.Stderr) == 0:
		return "", errNo
	case failed:
		return "", fmt.Errorf("git %s: %s", args[0], bytes.TrimSpace(exit.Stderr))
	case errors.Is(err, exec.ErrNotFound):
		return "", fmt.Errorf("%w: install git", err)
	}
	return string(out), err
}

// word is run for a command that prints one word.
func (g git) word(ctx context.Context, args ...string) (string, error) {
	out, err := g.run(ctx, nil, args...)
	return strings.TrimSpace(out), err
}

// commit returns the id of the commit that a revision names, or errNo.
func (g git) commit(ctx context.Context, revision string) (string, error) {
	return g.word(ctx, "rev-parse", "--quiet", "--verify", "--end-of-options", revision+"^{commit}")
}

// list returns the files of a commit or a tree.
func (g git) list(ctx context.Context, id string) (map[string]entry, error) {
	out, err := g.run(ctx, nil, "ls-tree", "-r", "-z", "--full-tree", id)
	entries := make(map[string]entry)
	for _, record := range records(out) {
		about, name, _ := strings.Cut(record, "\t")
		if fields := strings.Fields(about); len(fields) == 3 {
			entries[name] = entry{mode: fields[0], id: fields[2]}
		}
	}
	return entries, err
}

// records splits the output of a command that was given -z.
func records(out string) []string {
	return strings.FieldsFunc(out, func(r rune) bool { return r == 0 })
}

// objects reads many objects through one process.
type objects struct {
	cmd *exec.Cmd
	in  io.WriteCloser
	out *bufio.Reader
}

func (g git) objects(ctx context.Context) (*objects, error) {
	cmd := g.command(ctx, "cat-file", "--batch")
	in, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	return &objects{cmd, in, bufio.NewReader(out)}, cmd.Start()
}

// read gives fn the contents of a blob.
func (o *objects) read(id string, fn func(size int64, r io.Reader) error) error {
	fmt.Fprintln(o.in, id) // if git has gone, the reading says so
	header, _ := o.out.ReadString('\n')
	size, err := strconv.ParseInt(strings.TrimSpace(strings.TrimPrefix(header, id+" blob ")), 10, 64)
	if err != nil {
		return fmt.Errorf("the repository lacks the object %s: if it is a partial clone, clone it without --filter", id)
	}
	content := &io.LimitedReader{R: o.out, N: size}
	err = fn(size, content)
	_, skipErr := io.CopyN(io.Discard, o.out, content.N+1) // to the end of the line
	return errors.Join(err, skipErr)
}

func (o *objects) close() {
	_ = o.in.Close()
	_ = o.cmd.Wait() // every read has been judged already
}

package repo

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// A hostGit runs git on the host. The repository may be a stranger's, so every setting by
// which a command could start a program is overridden: the file system monitor, hooks, and
// the fetch of a partial clone's missing objects. Only [hostGit.withoutFilters] is safe for
// a command that reads the contents of a work tree.
type hostGit struct {
	dir string
	env []string
}

// withEnv returns a git that also has the variables, as NAME=value.
func (g hostGit) withEnv(env ...string) hostGit {
	return hostGit{dir: g.dir, env: slices.Concat(g.env, env)}
}

// withoutFilters returns a git that runs none of the filters that are configured.
func (g hostGit) withoutFilters(ctx context.Context) (hostGit, error) {
	settings, err := g.settings(ctx)
	if err != nil {
		return g, err
	}
	var env []string
	count := 0
	for key := range settings {
		if strings.HasPrefix(key, "filter.") {
			env = append(env,
				fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", count, key), fmt.Sprintf("GIT_CONFIG_VALUE_%d=", count))
			count++
		}
	}
	return g.withEnv(append(env, fmt.Sprint("GIT_CONFIG_COUNT=", count))...), nil
}

// settings returns git's configuration, by its lower-case keys.
func (g hostGit) settings(ctx context.Context) (map[string]string, error) {
	out, err := g.run(ctx, "config", "--list", "-z")
	settings := make(map[string]string)
	for _, setting := range splitAtZeros(out) {
		key, value, _ := strings.Cut(setting, "\n")
		settings[key] = value
	}
	return settings, err
}

// run returns what a command prints.
func (g hostGit) run(ctx context.Context, args ...string) (string, error) {
	return g.feed(ctx, "", args...)
}

// line is run for a command that prints one line.
func (g hostGit) line(ctx context.Context, args ...string) (string, error) {
	out, err := g.run(ctx, args...)
	return strings.TrimSuffix(out, "\n"), err
}

// feed is run for a command that takes input. It returns the output even after a failure.
func (g hostGit) feed(ctx context.Context, input string, args ...string) (string, error) {
	safety := []string{"--no-pager", "-c", "core.fsmonitor=", "-c", "core.hooksPath=" + os.DevNull}
	cmd := exec.CommandContext(ctx, "git", append(safety, args...)...)
	cmd.Dir = g.dir
	if input != "" {
		cmd.Stdin = strings.NewReader(input)
	}
	// Inside a hook, these would point git at the hook's own repository.
	cmd.Env = slices.DeleteFunc(cmd.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.Contains([]string{"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"}, name)
	})
	cmd.Env = append(cmd.Env,
		"GIT_ALLOW_PROTOCOL=none", "GIT_NO_LAZY_FETCH=1", "GIT_OPTIONAL_LOCKS=0", "GIT_NO_REPLACE_OBJECTS=1")
	cmd.Env = append(cmd.Env, g.env...)
	out, err := cmd.Output()
	exit, failed := errors.AsType[*exec.ExitError](err)
	switch {
	case ctx.Err() != nil:
		return "", context.Cause(ctx)
	case failed:
		reason := fault.Invalid.Errorf("git fails in %s: %s", g.dir, bytes.TrimSpace(exit.Stderr))
		return string(out), &gitFailure{error: reason, code: exit.ExitCode()}
	case err != nil:
		noGit := fault.Unsupported.Errorf("%s needs git, and %w", g.dir, err)
		return "", fault.WithHint(noGit, "install git, or copy the folder with --copy")
	}
	return string(out), nil
}

// A gitFailure is a command that ran and did not succeed.
type gitFailure struct {
	error
	code int
}

func (f *gitFailure) Unwrap() error { return f.error }

// exitCodeOf returns the code with which git failed, or zero for any other outcome.
func exitCodeOf(err error) int {
	if failure, ok := errors.AsType[*gitFailure](err); ok {
		return failure.code
	}
	return 0
}

// path returns where a file of the repository is, such as "objects".
func (g hostGit) path(ctx context.Context, name string) (string, error) {
	return g.line(ctx, "rev-parse", "--path-format=absolute", "--git-path", name)
}

// head returns the commit that is checked out, or "" on a branch that has none yet.
func (g hostGit) head(ctx context.Context) (string, error) {
	id, err := g.line(ctx, "rev-parse", "--quiet", "--verify", "HEAD^{commit}")
	if exitCodeOf(err) == 1 {
		return "", nil
	}
	return id, err
}

// A treeEntry is a file, a link or a submodule of a commit. The zero value is none.
type treeEntry struct {
	mode, id string
}

// listTree returns all that a commit holds, by path. It is empty for no commit.
func (g hostGit) listTree(ctx context.Context, commit string) (map[string]treeEntry, error) {
	tree := make(map[string]treeEntry)
	if commit == "" {
		return tree, nil
	}
	out, err := g.run(ctx, "ls-tree", "-r", "-z", "--full-tree", commit)
	for _, line := range splitAtZeros(out) {
		facts, name, _ := strings.Cut(line, "\t")
		if fields := strings.Fields(facts); len(fields) == 3 {
			tree[name] = treeEntry{mode: fields[0], id: fields[2]}
		}
	}
	return tree, err
}

// filtered returns those of some paths whose contents git stores in another form, by means
// of a program or another encoding. Git LFS and git-crypt are such programs.
func (g hostGit) filtered(ctx context.Context, names []string) (map[string]bool, error) {
	found := make(map[string]bool)
	if len(names) == 0 {
		return found, nil
	}
	input := strings.Join(names, "\x00") + "\x00"
	out, err := g.feed(ctx, input, "check-attr", "-z", "--stdin", "filter", "working-tree-encoding")
	// Each answer is a path, an attribute and its value.
	for answer := range slices.Chunk(strings.Split(out, "\x00"), 3) {
		if len(answer) == 3 && answer[2] != "unspecified" && answer[2] != "unset" {
			found[answer[0]] = true
		}
	}
	return found, err
}

func splitAtZeros(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == 0 })
}

// findTop returns the top of the work tree that holds a folder, or "" if none does.
func findTop(dir string) string {
	for !hasGit(dir) {
		if dir == filepath.Dir(dir) {
			return ""
		}
		dir = filepath.Dir(dir)
	}
	return dir
}

func hasGit(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, ".git"))
	return err == nil
}

// realPath returns an absolute path with no links in it.
func realPath(dir string) (string, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(dir)
}

package review

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tiffin-sandbox/tiffin/agents/review/internal/plan"
	"github.com/tiffin-sandbox/tiffin/core"
)

// variablesFile brings the review's variables to the cached part of set-up. They may hold a
// credential, so they stay out of its script, which the audit trail keeps, and out of its result.
const variablesFile = "tiffin-review-variables.sh"

// setupNetwork returns what set-up may reach.
func (r *reviewer) setupNetwork() core.Network {
	network := r.Sandbox.Network
	if !r.NoRegistries {
		network.Allow = append([]string{"@registries"}, network.Allow...)
	}
	return network
}

// create returns a sandbox with a side's git history and a network. It also has the side's
// dependencies, if those can be fetched by their lock files alone: that work is cached.
func (r *reviewer) create(ctx context.Context, s *side) (*core.Sandbox, error) {
	inputs := make(map[string]string)
	for _, step := range s.plan.Of(plan.Fetch) {
		maps.Copy(inputs, step.Inputs)
	}
	checkout, err := r.change.Checkout(ctx, s.commit, inputs)
	if err != nil {
		return nil, fmt.Errorf("read the history of the %s: %w", s.name, err)
	}
	spec := r.Sandbox
	spec.Repo, spec.History, spec.Network = checkout, core.AllHistory, r.setupNetwork()

	// A cached set-up has no secrets, mounts or user of the sandbox's, and there is only one.
	isCacheable := len(spec.Secrets) == 0 && len(spec.Mounts) == 0 && spec.User == "" && spec.Setup == ""
	if isCacheable && len(inputs) > 0 {
		r.progress("%s: fetching the dependencies, unless they are cached", s.name)
		sb, err := r.createFetched(ctx, s, spec, slices.Sorted(maps.Keys(inputs)))
		if err == nil || ctx.Err() != nil {
			return sb, err
		}
		// Some installs need the project's code. If the fault lies elsewhere, set-up will say so.
		r.progress("%s: the dependencies cannot be cached: %v", s.name, err)
	}
	r.progress("%s: copying the files", s.name)
	return r.client.Create(ctx, spec)
}

// createFetched creates a sandbox from the cached result of a side's Fetch steps, which see
// some files of spec.Repo.
func (r *reviewer) createFetched(ctx context.Context, s *side, spec core.Spec, inputs []string) (*core.Sandbox, error) {
	dir, err := os.MkdirTemp("", "tiffin-review-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	variables := filepath.Join(dir, variablesFile)
	if err := os.WriteFile(variables, []byte(exportScript(spec.Env)), 0o600); err != nil {
		return nil, err
	}
	spec.Setup, spec.SetupFiles = r.fetchScript(s), []string{variables}
	for _, name := range inputs {
		spec.SetupFiles = append(spec.SetupFiles, filepath.Join(spec.Repo, name))
	}
	if r.NoRegistries { // Spec.Setup would reach them unasked.
		spec.Network.Deny = append([]string{"@registries"}, spec.Network.Deny...)
	}

	limited, cancel := context.WithTimeout(ctx, r.CommandTimeout)
	defer cancel()
	sb, err := r.client.Create(limited, spec)
	if err != nil || !r.NoRegistries {
		return sb, err
	}
	if err := sb.SetNetwork(ctx, r.setupNetwork()); err != nil {
		_ = sb.Kill(ctx) // It is ephemeral, and goes with the client at the latest.
		return nil, err
	}
	return sb, nil
}

// fetchScript returns one script for all of a side's Fetch steps.
func (r *reviewer) fetchScript(s *side) string {
	lines := []string{
		`variables=$(find "$PWD" -name ` + variablesFile + `); . "$variables"; rm "$variables"`,
		homeScript,
	}
	for _, fetch := range s.plan.Of(plan.Fetch) {
		// The step that prepares may end its shell early, so the one that fetches runs as that ends.
		script := "cd " + plan.Quote(path.Join(workdir, fetch.Dir)) + "\n"
		script += "trap " + plan.Quote("[ $? = 0 ]\n"+fetch.Script) + " EXIT\n"
		for _, prepare := range s.plan.Of(plan.Prepare) {
			if prepare.Project == fetch.Project {
				script += prepare.Script + "\n"
			}
		}
		lines = append(lines, "sh -ec "+plan.Quote(script))
	}
	// To give away a cached file later would copy it, in every review.
	return strings.Join(append(lines, r.handOverScript()+" 2>/dev/null || true"), "\n")
}

var shellName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// exportScript returns a script that exports those of some variables that a shell can name.
func exportScript(env map[string]string) string {
	var script strings.Builder
	for _, name := range slices.Sorted(maps.Keys(env)) {
		if shellName.MatchString(name) {
			fmt.Fprintf(&script, "export %s=%s\n", name, plan.Quote(env[name]))
		}
	}
	return script.String()
}

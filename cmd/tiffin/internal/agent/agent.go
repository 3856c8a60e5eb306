package agent

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tiffin-sandbox/tiffin/core"
)

// label marks an agent's sandbox with the name of its profile.
const label = "agent"

// thisMachine is a sandbox's name for the host's loopback.
const thisMachine = "host.tiffin.internal"

// An Agent is a coding CLI on this machine, with the settings that it is to run with.
type Agent struct {
	name    string
	profile Profile
	// program is its file on the host with no links in the path, or "" if it is not installed.
	program string
	// url is the API's as the sandbox sees it, and key the variable of the credential.
	url, key string
	// host is where that credential may go.
	host string
}

// Find returns the agent with a name, or says what it lacks.
func Find(name string) (*Agent, error) {
	profile, err := Load(name)
	if err != nil {
		return nil, err
	}
	a := &Agent{name: name, profile: profile}
	if found, err := exec.LookPath(profile.Program); err == nil {
		found, _ = filepath.Abs(found)
		a.program, _ = filepath.EvalSymlinks(found)
	}
	if profile.API.URL == "" {
		return a, nil
	}
	if i := slices.IndexFunc(profile.API.Keys, func(key string) bool { return os.Getenv(key) != "" }); i >= 0 {
		a.key = profile.API.Keys[i]
	} else if len(profile.API.Keys) > 0 {
		return nil, fmt.Errorf("%s needs a key, which stays outside the sandbox: set %s",
			name, strings.Join(profile.API.Keys, " or "))
	}
	return a, a.locateAPI()
}

// locateAPI works out how the sandbox reaches the API, which may be on this machine.
func (a *Agent) locateAPI() error {
	api := a.profile.API
	address, err := url.Parse(cmp.Or(os.Getenv(api.URLVariable), api.URL))
	if err != nil || address.Hostname() == "" || address.User != nil {
		return fmt.Errorf("%s is not a URL such as %s", cmp.Or(api.URLVariable, "api.url"), api.URL)
	}
	port := cmp.Or(address.Port(), map[string]string{"http": "80", "https": "443"}[address.Scheme])
	host := address.Hostname()
	if host == "localhost" || net.ParseIP(host).IsLoopback() {
		host = thisMachine
		address.Host = net.JoinHostPort(host, port)
	}
	a.url, a.host = address.String(), net.JoinHostPort(host, port)
	switch {
	case address.Scheme == "https" || address.Scheme == "http" && a.key == "":
	case address.Scheme == "http" && host == thisMachine:
		a.host = "http://" + a.host
	default:
		return fmt.Errorf("the key would go to %s unencrypted: use https, or a server on this machine",
			address.Redacted())
	}
	return nil
}

// CheckInstalled fails unless the host has the program.
func (a *Agent) CheckInstalled() error {
	if a.program != "" {
		return nil
	}
	missing := a.profile.Program + " is not on your PATH"
	if a.profile.Install != "" {
		missing += ": run `" + a.profile.Install + "`"
	}
	return errors.New(missing)
}

// SandboxName returns the name of the agent's sandbox for a checkout, whose path is absolute.
func (a *Agent) SandboxName(checkout string) string {
	sum := sha256.Sum256([]byte(checkout))
	return slug(fmt.Sprintf("%s %.24s %x", a.name, slug(filepath.Base(checkout)), sum[:3]))
}

// Spec adds what the agent needs to a sandbox's description. The user's own settings win.
func (a *Agent) Spec(spec core.Spec) core.Spec {
	env := make(map[string]string)
	maps.Copy(env, a.profile.Env)
	maps.Copy(env, spec.Env)
	spec.Env = env
	labels := map[string]string{label: a.name}
	maps.Copy(labels, spec.Labels)
	spec.Labels = labels

	spec.Network.Allow = slices.Concat(a.profile.Allow, spec.Network.Allow)
	switch {
	case a.key != "":
		spec.Secrets = append([]core.Secret{{Name: a.key, Hosts: []string{a.host}}}, spec.Secrets...)
	case a.host != "":
		spec.Network.Allow = append(spec.Network.Allow, a.host)
	}
	return spec
}

// Command readies a sandbox for the agent, and returns the command that starts it. With no
// prompt it is interactive. extra are further arguments for the CLI.
func (a *Agent) Command(ctx context.Context, sb *core.Sandbox, prompt string, extra []string) (core.Command, error) {
	if prompt != "" && len(a.profile.PromptArgs) == 0 {
		return core.Command{}, fmt.Errorf("the profile of %s has no prompt_args, so it takes no prompt", a.name)
	}
	program, err := a.install(ctx, sb)
	if err != nil {
		return core.Command{}, err
	}
	info, err := sb.Info(ctx)
	if err != nil {
		return core.Command{}, err
	}
	// Naming the user has the guest look up the home that it was given after the start.
	user, env := info.User, make(map[string]string)
	if variable := a.profile.API.URLVariable; variable != "" && os.Getenv(variable) != "" {
		env[variable] = a.url
	}
	if a.profile.Prepare != "" {
		prepare := core.Command{Script: a.profile.Prepare, Env: env, User: user}
		if err := runScript(ctx, sb, prepare); err != nil {
			return core.Command{}, fmt.Errorf("prepare %s: %w", a.name, err)
		}
	}

	// Each argument is filled in once, so a prompt's own braces stay as they are.
	fill := strings.NewReplacer("{prompt}", prompt, "{url}", a.url, "{key}", a.key).Replace
	args := []string{program}
	for _, arg := range a.profile.Args {
		args = append(args, fill(arg))
	}
	args = append(args, extra...)
	if prompt != "" {
		for _, arg := range a.profile.PromptArgs {
			args = append(args, fill(arg))
		}
	}
	return core.Command{Args: args, Env: env, User: user}, nil
}

// runScript runs a command of Tiffin's own, and fails if that does.
func runScript(ctx context.Context, sb *core.Sandbox, cmd core.Command) error {
	cmd.CombineOutput, cmd.Timeout = true, time.Minute
	res, err := sb.Commands.Run(ctx, cmd)
	if err == nil && res.ExitCode != 0 {
		return fmt.Errorf("%s: %.500s", res.Exit, strings.TrimSpace(res.Stdout))
	}
	return err
}

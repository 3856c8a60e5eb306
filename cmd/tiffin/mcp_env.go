package main

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tiffin-sandbox/tiffin/core"
)

// A desktop program does not have the shell's environment, so --print-config writes down
// each variable that shapes a sandbox. Those are all that start with TIFFIN_, and the ones
// listed here in upper case. A test fails if the source reads a variable that is in no list.
var (
	settingVariables = []string{
		"PATH", "HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_RUNTIME_DIR", "XDG_STATE_HOME",
		"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY",
		"DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_API_VERSION", "DOCKER_TLS", "DOCKER_TLS_VERIFY",
		"KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT",
		// These choose the account of the credential helpers that a kubeconfig or Docker names.
		"AWS_PROFILE", "AWS_REGION", "CLOUDSDK_ACTIVE_CONFIG_NAME",
	}
	// pathVariables hold files or directories, and are made absolute.
	pathVariables = []string{
		"SSL_CERT_FILE", "SSL_CERT_DIR", "DOCKER_CONFIG", "DOCKER_CERT_PATH", "REGISTRY_AUTH_FILE", "KUBECONFIG",
		"TIFFIN_HOME", "TIFFIN_GUEST", "TIFFIN_WSL_DIR", "TIFFIN_KUBERNETES_POD_TEMPLATE",
		"TIFFIN_FIRECRACKER_KERNEL", "TIFFIN_FIRECRACKER_MODULES",
	}
	// toolchainVariables matter only with --toolchains.
	toolchainVariables = []string{
		"PYENV_ROOT", "PYENV_VERSION", "VIRTUAL_ENV", "UV_PYTHON_INSTALL_DIR", "UV_CACHE_DIR", "PIP_CACHE_DIR",
		"NVM_DIR", "NPM_CONFIG_CACHE", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "CARGO_HOME", "GOPATH", "GOMODCACHE",
		"GOCACHE",
	}
)

// isCarried reports whether a variable belongs in the settings of an MCP server for spec.
func isCarried(name string, spec core.Spec) bool {
	name = strings.ToUpper(name)
	switch {
	case strings.HasPrefix(name, "TIFFIN_TEST_"):
		return false
	case strings.HasPrefix(name, "TIFFIN_"):
		return true
	case slices.Contains(toolchainVariables, name):
		return spec.Toolchains
	}
	return slices.Contains(settingVariables, name) || slices.Contains(pathVariables, name)
}

// mcpEnvironment returns the variables for a client's settings, and the sorted names of
// those among them whose values are withheld.
func mcpEnvironment(client mcpClient, flags flagLog, spec core.Spec) (env map[string]string, withheld []string) {
	env = make(map[string]string)
	// secrets holds what to write for each secret if the client cannot refer to a variable.
	secrets := make(map[string]string)
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		if value == "" || !isCarried(name, spec) {
			continue
		}
		if public := withoutCredentials(name, value); public != value {
			secrets[name] = public
		} else {
			env[name] = withAbsolutePaths(name, value)
		}
	}
	for _, name := range variablesNamedByFlags(flags, spec) {
		secrets[name] = ""
	}

	for name, public := range secrets {
		env[name] = public
		if client.reference != "" {
			env[name] = fmt.Sprintf(client.reference, name)
		}
	}
	return env, slices.Sorted(maps.Keys(secrets))
}

// variablesNamedByFlags returns the host's variables that --secret and --env NAME read.
func variablesNamedByFlags(flags flagLog, spec core.Spec) []string {
	var names []string
	for _, secret := range spec.Secrets {
		if secret.File == "" {
			names = append(names, cmp.Or(secret.Env, secret.Name))
		}
	}
	for _, flag := range flags {
		if name, isEnv := strings.CutPrefix(flag, "--env="); isEnv && !strings.Contains(name, "=") {
			names = append(names, name)
		}
	}
	return names
}

// withoutCredentials returns as much of a variable's value as is safe to print. Of a URL
// it keeps the host, so that settings that are not filled in fail and do not bypass a proxy.
func withoutCredentials(name, value string) string {
	name = strings.ToUpper(name)
	if regexp.MustCompile(`_(KEY|TOKEN|SECRET|PASSWORD)S?$`).MatchString(name) {
		return ""
	}
	scheme := regexp.MustCompile(`^[a-zA-Z0-9+]+://`).FindString(value)
	at := strings.LastIndex(value, "@")
	isURL := scheme != "" || strings.HasSuffix(name, "_PROXY")
	if !isURL || at < 0 {
		return value
	}
	if userinfo := value[len(scheme):at]; scheme == "ssh://" && !strings.Contains(userinfo, ":") {
		return value
	}
	return scheme + "USER:PASSWORD" + value[at:]
}

// withAbsolutePaths rewrites a value that is a path from this working directory, since
// the client starts the server in another.
func withAbsolutePaths(name, value string) string {
	// A program, such as that of TIFFIN_FIRECRACKER, may be a bare name to look up in PATH.
	_, err := os.Stat(value)
	isProgramPath := err == nil && filepath.Base(value) != value
	if !slices.Contains(pathVariables, name) && !isProgramPath {
		return value
	}
	paths := filepath.SplitList(value)
	for i, path := range paths {
		if absolute, err := filepath.Abs(path); path != "" && err == nil {
			paths[i] = absolute
		}
	}
	return strings.Join(paths, string(filepath.ListSeparator))
}

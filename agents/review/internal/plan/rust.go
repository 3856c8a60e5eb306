package plan

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

// rustRoots leaves out the crates beneath a workspace, which cargo finds itself.
func rustRoots(files Files) []string {
	all := holders(files, "Cargo.toml")
	return slices.DeleteFunc(slices.Clone(all), func(dir string) bool {
		return slices.ContainsFunc(all, func(above string) bool {
			return above != dir && Within(above, dir) &&
				(path.Base(dir) == "fuzz" || strings.Contains(files.Read(path.Join(above, "Cargo.toml")), "[workspace"))
		})
	})
}

var (
	cargoManifest = regexp.MustCompile(`(^|/)(Cargo\.(toml|lock)|\.cargo/config\.toml|rust-toolchain(\.toml)?)$`)
	// cargoTarget matches the files that must exist for cargo to accept a manifest.
	cargoTarget = regexp.MustCompile(`(^|/)(lib|main|(bin|benches|examples|tests)/[^/]+)\.rs$`)
)

func rustSteps(p project) []Step {
	const fetch = "cargo fetch --offline 2>/dev/null || cargo fetch"
	inputs := p.inputs(cargoManifest)
	for name := range p.inputs(cargoTarget) {
		inputs[name] = ""
	}
	// Benchmarks are left out, since many need a nightly compiler.
	const targets = "--workspace --offline --tests --message-format short"
	return []Step{
		p.prepare(),
		p.fetch(fetch, inputs),
		p.titled(Setup, "cargo fetch", fetch),
		p.titled(Build, "cargo build --workspace", "cargo test --no-run --workspace --offline --message-format short"),
		p.titled(Lint, "cargo clippy --workspace",
			"cargo clippy --version >/dev/null 2>&1 && tool=clippy || tool=check\ncargo $tool "+targets),
		p.test(Cargo, "cargo test --workspace", appending("cargo test --workspace --offline --no-fail-fast")),
	}
}

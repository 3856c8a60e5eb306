package plan

import (
	"path"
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

func rustSteps(p project) []Step {
	return []Step{
		p.prepare(),
		p.titled(Setup, "cargo fetch", "cargo fetch --offline 2>/dev/null || cargo fetch"),
		p.step(Build, "cargo build --workspace", "--offline --all-targets --message-format short"),
		p.titled(Lint, "cargo clippy --workspace", `cargo clippy --version >/dev/null 2>&1 && tool=clippy || tool=check
cargo $tool --workspace --offline --all-targets --message-format short`),
		p.step(Test, "cargo test --workspace", "--offline --no-fail-fast"),
	}
}

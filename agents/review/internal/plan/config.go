package plan

// Config holds the commands that replace the detected ones. A nil list replaces nothing.
type Config struct {
	Setup, Build, Lint, Test []string
}

func (c Config) commands() map[Kind][]string {
	return map[Kind][]string{Setup: c.Setup, Build: c.Build, Lint: c.Lint, Test: c.Test}
}

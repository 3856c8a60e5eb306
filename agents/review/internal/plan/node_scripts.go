package plan

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

var (
	// scriptCall matches a command that only runs another script of its package, maybe with arguments.
	scriptCall = regexp.MustCompile(
		`^(?:npm (?:run(?:-script)? )?|(?:pnpm|yarn) (?:run )?|node --run )(?:-s |--silent )?([\w:.-]+)(?: --( .*))?$`)
	// scriptList matches a command of npm-run-all's that runs several scripts.
	scriptList = regexp.MustCompile(`^(?:run-s|run-p|npm-run-all)((?: [\w:.-]+)+)$`)
	// listOption matches a word of such a command that is an option or its number, and so no script.
	listOption = regexp.MustCompile(`^(-|\d+$)`)
	// runnerCall matches a command that ends in a test runner, which so gets any further arguments.
	runnerCall = regexp.MustCompile(`(?:^|[\s/])_?(jest|react-scripts test|vitest|mocha|ava)(?:\.js)?(?:\s[^&|;]*)?$`)
	// nodeTestCall matches a command that runs node:test.
	nodeTestCall = regexp.MustCompile(`\s--test(\s|$)`)
	// linterCall matches a command that checks code without running or building it.
	linterCall = regexp.MustCompile(
		`^(?:npx )?(xo|eslint|standard|jshint|prettier|biome|oxlint|tsd|tstyche|attw|publint|tsc .*--noEmit)(\s|$)`)
)

// reporters are the arguments that make each runner run all its tests, and name them.
var reporters = map[Runner]string{
	Jest:   `--bail=0 --json --outputFile="$TIFFIN_REPORTS/jest.json"`,
	Vitest: `--reporter=default --reporter=json --outputFile.json="$TIFFIN_REPORTS/vitest.json"`,
	Mocha:  `--no-bail --reporter=xunit --reporter-options=output="$TIFFIN_REPORTS/mocha.xml"`,
	AVA:    `--no-fail-fast --tap`,
}

// mochaSettings matches the arguments that would clash with those of reporters.
var mochaSettings = regexp.MustCompile(` (?:--bail|-b|(?:--reporter|-R)[ =]\S+)\b`)

var (
	// vitestBail matches the argument that has Vitest stop at a failure. It refuses a second one.
	vitestBail = regexp.MustCompile(` --bail(?:[ =]\d+)?\b`)
	// earlyVitest matches a dependency on a Vitest that may not know that argument.
	earlyVitest = regexp.MustCompile(`"vitest"\s*:\s*"[~^]?0\.`)
)

// maxScriptCalls ends the expansion of scripts that call each other.
const maxScriptCalls = 50

var (
	// changesFolder matches a command after which its shell may be in another folder.
	changesFolder = regexp.MustCompile(`(^|[;&|]\s*)cd\s`)
	// onlyChangesFolder matches such a command that does nothing else.
	onlyChangesFolder = regexp.MustCompile(`^cd\s[^;&|]*$`)
	// severalCommands matches a script that could not be split, and may run more than a linter.
	severalCommands = regexp.MustCompile(`;|&&|\|\|`)
)

// A test script makes reachedFile, with markReached, just before its last command.
const (
	reachedFile = `"$TIFFIN_REPORTS/reached"`
	markReached = "touch " + reachedFile
)

// An expander follows a script of a package into those that it calls.
type expander struct {
	scripts map[string]string
	manager string
	// calls counts the scripts that it has followed.
	calls int
}

// expand returns the commands that a script runs one after another, with those of the
// scripts that it calls in their place.
func (e *expander) expand(name string) []string {
	e.calls++
	var commands []string
	if e.scripts["pre"+name] != "" {
		commands = e.follow("pre"+name, false)
	}
	own := splitCommands(e.scripts[name])
	hasMoved := false // In another folder, a call is of another package's script.
	for i, command := range own {
		called, args := e.calledBy(command)
		hasMoved = hasMoved || changesFolder.MatchString(command)
		if len(called) == 0 || hasMoved || e.calls > maxScriptCalls {
			commands = append(commands, command)
			continue
		}
		for j, script := range called {
			commands = append(commands, e.follow(script, i == len(own)-1 && j == len(called)-1)...)
		}
		last := len(commands) - 1
		if args != "" && commands[last] == e.call(called[0]) { // It was not followed after all.
			commands[last] = command
		} else {
			commands[last] += args
		}
	}
	return commands
}

// follow returns the commands of a script that another calls. One that changes the folder
// stays a call unless it is the last, since the commands after it would run there too.
func (e *expander) follow(name string, isLast bool) []string {
	if e.calls > maxScriptCalls {
		return []string{e.call(name)}
	}
	commands := e.expand(name)
	if !isLast && slices.ContainsFunc(commands, changesFolder.MatchString) {
		return []string{e.call(name)}
	}
	return commands
}

// call returns the command that runs a script.
func (e *expander) call(name string) string { return e.manager + " run " + Quote(name) }

// calledBy returns the scripts that a command runs, and the arguments that it gives them.
// It returns none if the command does anything else, or names a script that is missing.
func (e *expander) calledBy(command string) (names []string, args string) {
	if call := scriptCall.FindStringSubmatch(command); call != nil {
		names, args = []string{call[1]}, call[2]
	} else if list := scriptList.FindStringSubmatch(command); list != nil {
		names = slices.DeleteFunc(strings.Fields(list[1]), listOption.MatchString)
	}
	if slices.ContainsFunc(names, func(name string) bool { return e.scripts[name] == "" }) {
		return nil, ""
	}
	return names, args
}

// splitCommands splits a script at each &&, unless one of them may be within quotes or brackets.
func splitCommands(script string) []string {
	commands := strings.Split(script, "&&")
	for i, command := range commands {
		isWhole := strings.Count(command, `"`)%2 == 0 && strings.Count(command, "'")%2 == 0 &&
			strings.Count(command, "(") == strings.Count(command, ")")
		if !isWhole || strings.Contains(command, "||") || strings.Contains(command, ";") {
			return []string{script}
		}
		commands[i] = strings.TrimSpace(command)
	}
	return commands
}

func runnerOf(command string) Runner {
	match := runnerCall.FindStringSubmatch(command)
	switch {
	case match != nil && match[1] == "react-scripts test":
		return Jest
	case match != nil:
		return Runner(match[1])
	case nodeTestCall.MatchString(command):
		return NodeTest
	}
	return ""
}

// nodeTests returns the steps of a package's test script, and whether any of its runners is known.
// Each linter and each runner in the script is a step, so that one's failure hides no other's.
func nodeTests(p project, manager, dir string) (steps []Step, known bool) {
	manifest, _ := readPackage(p.files, dir)
	if script := manifest.Scripts["test"]; script == "" || strings.Contains(script, "no test specified") {
		return nil, false
	}
	// inPackage returns a script that runs commands as the package manager runs a script.
	inPackage := func(commands ...string) string {
		line := Quote(strings.Join(commands, " && "))
		if manager == "yarn" && strings.Contains(p.read("yarn.lock"), "__metadata:") {
			return "yarn exec " + line
		}
		return "npm exec --offline --call " + line
	}

	// testScript is inPackage for a test step. If a failure keeps the last command from running, it
	// says so as TAP does, since the tests that ran until then may seem to be all that there are.
	testScript := func(before []string, last string) string {
		if len(before) == 0 {
			return inPackage(last)
		}
		return inPackage(slices.Concat(before, []string{markReached, last})...) + " || {\n" +
			"status=$?\n" +
			"[ -e " + reachedFile + " ] || echo 'Bail out! The script ended before its last command.'\n" +
			"exit $status\n}"
	}
	expand := func(name string) []string {
		return (&expander{scripts: manifest.Scripts, manager: manager}).expand(name)
	}

	var lintScript []string
	if dir == p.Dir && manifest.Scripts["lint"] != "" {
		lintScript = append(slices.DeleteFunc(expand("lint"), onlyChangesFolder.MatchString), manager+" run lint")
	}
	var before []string // These commands may prepare for the runners after them.
	var tests, linters []Step
	hasTail := false
	for _, command := range expand("test") {
		runner := runnerOf(command)
		switch {
		case slices.Contains(lintScript, command): // It has a step already.
		case linterCall.MatchString(command) && !severalCommands.MatchString(command):
			linters = append(linters, p.titled(Lint, command, inPackage(append(slices.Clone(before), command)...)).
				named(linterCall.FindStringSubmatch(command)[1]))
		case runner == "":
			before, hasTail = append(before, command), true
		default:
			commands, call := slices.Clone(before), reporting(runner, command)
			if runner == Vitest && !hasEarlyVitest(p, dir) {
				call = vitestBail.ReplaceAllString(call, "") + " --bail=0" // Its configuration may set that too.
			}
			tests = append(tests, p.test(runner, command, func(args string) string {
				return testScript(commands, call+" "+args)
			}))
			hasTail = false
		}
	}
	known = len(tests) > 0
	if hasTail {
		last := len(before) - 1
		tests = append(tests, p.titled(Test, before[last], testScript(before[:last], before[last])))
	}
	if len(tests) == 1 {
		tests[0].Title = manager + " test"
	}
	for i := range tests {
		tests[i].Name = strings.Repeat("+", i)
	}
	steps = slices.Concat(linters, tests)
	for i := range steps {
		steps[i].Dir = dir
	}
	return steps, known
}

// hasEarlyVitest reports whether a package, or the project that it is in, asks for Vitest 0.x.
func hasEarlyVitest(p project, dir string) bool {
	own := p.files.Read(path.Join(dir, "package.json"))
	return earlyVitest.MatchString(own) || earlyVitest.MatchString(p.read("package.json"))
}

// reporting returns a runner's command with what makes it name its tests.
func reporting(runner Runner, command string) string {
	switch {
	case runner == Mocha:
		command = mochaSettings.ReplaceAllString(command, "")
	case runner == NodeTest && !strings.Contains(command, "--test-reporter"):
		return nodeTestCall.ReplaceAllString(command, " --test --test-reporter=tap$1")
	}
	return command + " " + reporters[runner]
}

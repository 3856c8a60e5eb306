package plan

import (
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

// maxScriptDepth ends the expansion of scripts that call each other.
const maxScriptDepth = 8

// expand returns the commands that a script runs one after another, with those of the
// scripts that it calls in their place.
func expand(scripts map[string]string, name string, depth int) []string {
	var commands []string
	if scripts["pre"+name] != "" {
		commands = expand(scripts, "pre"+name, depth+1)
	}
	for _, command := range splitCommands(scripts[name]) {
		call, list := scriptCall.FindStringSubmatch(command), scriptList.FindStringSubmatch(command)
		switch {
		case depth > maxScriptDepth:
			commands = append(commands, command)
		case call != nil && scripts[call[1]] != "":
			commands = append(commands, expand(scripts, call[1], depth+1)...)
			commands[len(commands)-1] += call[2]
		case list != nil:
			for called := range strings.FieldsSeq(list[1]) {
				if scripts[called] != "" {
					commands = append(commands, expand(scripts, called, depth+1)...)
				}
			}
		default:
			commands = append(commands, command)
		}
	}
	return commands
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

	var lintScript []string
	if dir == p.Dir && manifest.Scripts["lint"] != "" {
		lintScript = expand(manifest.Scripts, "lint", 0)
	}
	var before []string // These commands may prepare for the runners after them.
	var tests, linters []Step
	hasTail := false
	for _, command := range expand(manifest.Scripts, "test", 0) {
		runner := runnerOf(command)
		switch {
		case slices.Contains(lintScript, command): // It has a step already.
		case linterCall.MatchString(command):
			linters = append(linters, p.titled(Lint, command, inPackage(append(slices.Clone(before), command)...)).
				named(linterCall.FindStringSubmatch(command)[1]))
		case runner == "":
			before, hasTail = append(before, command), true
		default:
			commands := slices.Clone(before)
			tests = append(tests, p.test(runner, command, func(args string) string {
				return inPackage(append(slices.Clone(commands), reporting(runner, command)+" "+args)...)
			}))
			hasTail = false
		}
	}
	known = len(tests) > 0
	if hasTail {
		tests = append(tests, p.titled(Test, before[len(before)-1], inPackage(before...)))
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

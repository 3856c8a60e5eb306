package sudo

import (
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
)

// options are what a command line asks for.
type options struct {
	user, group  string
	shell, login bool
	// onlyCheck is for the options that need no command.
	onlyCheck bool
	// preserved are patterns of further variables to keep, and assignments those to set.
	preserved, assignments []string
	command                []string
}

// longOptions gives the letter of each option that has a name.
var longOptions = map[string]string{
	"--user": "u", "--group": "g", "--shell": "s", "--login": "i", "--preserve-env": "E", "--set-home": "H",
	"--non-interactive": "n", "--stdin": "S", "--validate": "v", "--list": "l", "--reset-timestamp": "k",
}

func parseOptions(args []string) (opts options, err error) {
	opts.user = "0"
	for len(args) > 0 && strings.HasPrefix(args[0], "-") {
		option := args[0]
		args = args[1:]
		if option == "--" {
			break
		}
		letters := option[1:]
		name, value, hasValue := strings.Cut(option, "=")
		switch {
		case name == "--preserve-env" && hasValue:
			opts.preserved = append(opts.preserved, strings.Split(value, ",")...)
			continue
		case longOptions[name] != "":
			letters = longOptions[name] + value
		}
		if args, err = opts.take(letters, args); err != nil {
			return opts, fmt.Errorf("%s: %w", option, err)
		}
	}
	for len(args) > 0 && strings.Index(args[0], "=") > 0 && !strings.HasPrefix(args[0], "/") {
		opts.assignments = append(opts.assignments, args[0])
		args = args[1:]
	}
	opts.command = args
	return opts, nil
}

// take applies a run of option letters, and returns the arguments that it has not used.
func (o *options) take(letters string, args []string) ([]string, error) {
	for i, letter := range letters {
		switch letter {
		case 'u', 'g':
			value := letters[i+1:]
			if value == "" && len(args) == 0 {
				return nil, errors.New("it needs a name")
			}
			if value == "" {
				value, args = args[0], args[1:]
			}
			if letter == 'u' {
				o.user = strings.TrimPrefix(value, "#")
			} else {
				o.group = strings.TrimPrefix(value, "#")
			}
			return args, nil
		case 's':
			o.shell = true
		case 'i':
			o.login = true
		case 'E':
			o.preserved = append(o.preserved, "*")
		case 'v', 'l', 'k', 'K':
			o.onlyCheck = true
		case 'n', 'S', 'H':
			// There is no password to ask for, and HOME is always set.
		default:
			return nil, errors.New("the sudo of the host image has only -u, -g, -s, -i, -E, -H, -n, -S, -v, -l and -k")
		}
	}
	return args, nil
}

// commandLine returns the program to run, and its arguments.
func (o *options) commandLine() []string {
	if !o.shell && !o.login {
		return o.command
	}
	line := []string{"/bin/sh"}
	if bash, err := exec.LookPath("bash"); err == nil {
		line[0] = bash
	}
	if o.login {
		line = append(line, "-l")
	}
	if len(o.command) == 0 {
		return line
	}
	return slices.Concat(line, []string{"-c", `"$0" "$@"`}, o.command)
}

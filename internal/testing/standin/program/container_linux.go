package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// containerMain follows apple/container 1.2.2. Besides the faults of both programs
// it has "stopping", in which the next delete is refused; "no kernel"; and "1.1", which
// is that release, with its writable /proc/sys.
func containerMain(args []string) {
	command, args := shift(args)
	if command == "system" || command == "image" {
		var sub string
		sub, args = shift(args)
		command += " " + sub
	}
	run := map[string]func(args []string){
		"system status": systemStatus, "image inspect": inspectImage, "image load": loadImage,
		"run": runContainer, "exec": execInContainer, "list": listContainers, "inspect": inspectContainer,
		"logs": printLogs, "kill": killContainer,
		"stop": stopContainer, "start": startContainer, "delete": deleteContainer,
	}[command]
	switch {
	case command == "--version" && fault() == "old":
		fmt.Println("container CLI version 0.7.1 (build: release, commit: 420be74)")
	case command == "--version" && fault() == "1.1":
		fmt.Println("container CLI version 1.1.0 (build: release, commit: unspeci)")
	case command == "--version":
		fmt.Println("container CLI version 1.2.2 (build: release, commit: af405ff)")
	case run == nil:
		usage("Unexpected argument '%s'", command)
	case fault() == "hang":
		hang()
	case fault() == "down" && command != "system status":
		refuse("interrupted", "internalError: \"failed to list containers\" (cause: \"interrupted: \"XPC connection error: Connection invalid\"\")\n"+
			"Ensure container system service has been started with `container system start`.")
	default:
		run(args)
	}
}

func shift(args []string) (string, []string) {
	if len(args) == 0 {
		return "", nil
	}
	return args[0], args[1:]
}

// refuse ends the program as a ContainerizationError does.
func refuse(code, format string, args ...any) {
	fmt.Fprintf(os.Stderr, "Error: %s: \"%s\"\n", code, fmt.Sprintf(format, args...))
	os.Exit(1)
}

// usage ends the program as Swift's argument parser does.
func usage(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "Error: %s\nUsage: container [--debug] <subcommand>\n  See 'container --help' for more information.\n", fmt.Sprintf(format, args...))
	os.Exit(64)
}

// flags holds the values of each flag that was given.
type flags map[string][]string

func (f flags) last(name string) string { return append([]string{""}, f[name]...)[len(f[name])] }

// parse takes flags up to the first operand. In known, "=" ends one that has a value.
func parse(args []string, operands int, known string) (flags, []string) {
	found, names := make(flags), strings.Fields(known)
	for len(args) > 0 && strings.HasPrefix(args[0], "-") {
		switch name := args[0]; {
		case slices.Contains(names, name):
			found[name], args = []string{"true"}, args[1:]
		case !slices.Contains(names, name+"="):
			usage("Unknown option '%s'", name)
		case len(args) < 2 || strings.HasPrefix(args[1], "-"):
			usage("Missing value for '%s'", name)
		default:
			found[name], args = append(found[name], args[1]), args[2:]
		}
	}
	switch {
	case len(args) < operands:
		usage("Missing expected argument")
	case operands == 0 && len(args) > 0:
		usage("Unexpected argument '%s'", args[0])
	}
	return found, args
}

func systemStatus(args []string) {
	if parse(args, 0, ""); fault() == "down" {
		fmt.Println("apiserver is not running and not registered with launchd")
		os.Exit(1)
	}
	fmt.Println("FIELD   VALUE\nstatus  running")
}

func printJSON(v any) { must(json.NewEncoder(os.Stdout).Encode(v)) }

func listContainers(args []string) {
	f, _ := parse(args, 0, "--all --format=")
	if f.last("--format") != "json" {
		usage("The value '%s' is invalid for '--format <format>'", f.last("--format"))
	}
	list := []any{}
	dirs, _ := filepath.Glob(string(machineNamed("*")))
	for _, dir := range dirs {
		if c := readContainer(machine(dir)); c != nil && (f["--all"] != nil || c.machine.pid() != 0) {
			list = append(list, c.describe())
		}
	}
	printJSON(list)
}

func inspectContainer(args []string) {
	_, names := parse(args, 1, "")
	c := readContainer(machineNamed(names[0]))
	if c == nil {
		refuse("notFound", "container not found: %s", names[0])
	}
	printJSON([]any{c.describe()})
}

func getContainer(name string) *container {
	c := readContainer(machineNamed(name))
	if c == nil {
		refuse("notFound", "container with ID %s not found", name)
	}
	return c
}

func execInContainer(args []string) {
	f, operands := parse(args, 2, "--interactive")
	c := getContainer(operands[0])
	if c.machine.join() != nil {
		refuse("invalidState", "container %s is not running", c.ID)
	}
	c.dropCapabilities()
	err := relay(operands[1:], c.Env, f["--interactive"] != nil)
	refuse("internalError", "failed to start process in container %s: %v", c.ID, err)
}

func printLogs(args []string) {
	_, names := parse(args, 1, "")
	log, _ := os.ReadFile(getContainer(names[0]).machine.path("log"))
	fmt.Println(strings.Trim(string(log), "\n"))
}

func killContainer(args []string) {
	_, names := parse(args, 1, "")
	getContainer(names[0]).machine.stop()
	fmt.Println(names[0])
}

// stopContainer is no error for a container that has stopped.
func stopContainer(args []string) {
	f, names := parse(args, 1, "--signal= --time=")
	if f.last("--signal") != "SIGKILL" {
		usage("The stand-in stops containers only with '--signal' set to SIGKILL")
	}
	getContainer(names[0]).machine.stop()
	fmt.Println(names[0])
}

// startContainer boots a container again, with its files and a new log.
func startContainer(args []string) {
	_, names := parse(args, 1, "")
	defer lock(filepath.Join(state, names[0]+".lock"), unix.LOCK_EX).Close()
	c := getContainer(names[0])
	for _, mount := range c.Mounts {
		if !exists(mount.Source) {
			refuse("invalidState", "path '%s' is not a directory", mount.Source)
		}
	}
	if c.machine.pid() == 0 {
		c.machine.start(unix.CLONE_NEWNET)
	}
	fmt.Println(c.ID)
}

func deleteContainer(args []string) {
	f, names := parse(args, 1, "--force")
	defer lock(filepath.Join(state, names[0]+".lock"), unix.LOCK_EX).Close()
	c := getContainer(names[0])
	if fault() == "stopping" {
		must(os.Remove(filepath.Join(state, "fault")))
		refuse("invalidState", "container %s is stopping and can not be deleted", c.ID)
	}
	if c.machine.pid() != 0 && f["--force"] == nil {
		refuse("invalidState", "container %s is running and can not be deleted", c.ID)
	}
	c.machine.stop()
	must(os.Remove(c.machine.path("config")), os.RemoveAll(string(c.machine)))
	fmt.Println(c.ID)
}

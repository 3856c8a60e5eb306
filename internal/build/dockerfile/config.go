package dockerfile

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-connections/nat"
	v1 "github.com/moby/docker-image-spec/specs-go/v1"

	"github.com/tiffin-sandbox/tiffin/internal/fault"
	"github.com/tiffin-sandbox/tiffin/internal/safetext"
)

// configure does an instruction that changes only the image's settings. It replaces their
// maps and lists, which the states of other stages may share.
func (s *scope) configure(i *instruction) error {
	config := &s.state.Config
	switch i.name {
	case "CMD":
		config.Cmd, s.hasOwnCmd = s.commandOf(i), true
	case "ENTRYPOINT":
		config.Entrypoint = s.commandOf(i)
		if !s.hasOwnCmd {
			config.Cmd = nil
		}
	case "SHELL":
		config.Shell = i.args
	case "ONBUILD":
		_, trigger, _ := strings.Cut(strings.TrimSpace(strings.Replace(i.node.Original, "\t", " ", 1)), " ")
		config.OnBuild = append(slices.Clone(config.OnBuild), strings.TrimSpace(trigger)+heredocText(i))
	case "HEALTHCHECK":
		return s.setHealthcheck(i)
	case "MAINTAINER": // An author is no part of the settings.
	default:
		words, err := s.expandAll(i.args)
		if err != nil {
			return err
		}
		return s.configureWith(i.name, words)
	}
	return nil
}

// configureWith is configure for an instruction whose variables are expanded.
func (s *scope) configureWith(name string, words []string) error {
	// The parser gives a name, a value and the separator that was between them.
	const pairSize = 3
	config := &s.state.Config
	switch name {
	case "ENV":
		for pair := range slices.Chunk(words, pairSize) {
			if pair[0] == "" {
				return fault.Invalid.Errorf("a variable has no name")
			}
			s.state.SetEnv(pair[0], pair[1])
		}
	case "LABEL":
		config.Labels = cloneToChange(config.Labels)
		for pair := range slices.Chunk(words, pairSize) {
			config.Labels[pair[0]] = pair[1]
		}
	case "USER":
		config.User = words[0]
	case "STOPSIGNAL":
		config.StopSignal = words[0]
	case "VOLUME":
		config.Volumes = cloneToChange(config.Volumes)
		for _, volume := range words {
			config.Volumes[volume] = struct{}{}
		}
	case "EXPOSE":
		ports, _, err := nat.ParsePortSpecs(strings.Fields(strings.Join(words, " ")))
		if err != nil {
			return fault.Invalid.Errorf("%s", safetext.Printable(err.Error()))
		}
		config.ExposedPorts = cloneToChange(config.ExposedPorts)
		for port := range ports {
			config.ExposedPorts[string(port)] = struct{}{}
		}
	default:
		return fault.Invalid.Errorf("it is not allowed here")
	}
	return nil
}

// cloneToChange is maps.Clone that never returns nil.
func cloneToChange[V any](from map[string]V) map[string]V {
	clone := make(map[string]V)
	maps.Copy(clone, from)
	return clone
}

// commandOf returns the program and the arguments of a CMD or an ENTRYPOINT.
func (s *scope) commandOf(i *instruction) []string {
	if i.isJSON() || len(i.args) == 0 {
		return i.args
	}
	return s.inShell(strings.Join(i.args, " "))
}

func (s *scope) inShell(script string) []string {
	if len(s.state.Config.Shell) == 0 {
		return []string{"/bin/sh", "-c", script}
	}
	return append(slices.Clone(s.state.Config.Shell), script)
}

func (s *scope) setHealthcheck(i *instruction) (err error) {
	var check v1.HealthcheckConfig
	switch kind, command := strings.ToUpper(i.args[0]), i.args[1:]; {
	case kind == "NONE":
		check.Test = []string{kind}
	case kind != "CMD" || len(command) == 0:
		return fault.Invalid.Errorf("it takes NONE, or CMD and a command")
	case i.isJSON():
		check.Test = append([]string{kind}, command...)
	default:
		check.Test = []string{"CMD-SHELL", strings.Join(command, " ")}
	}
	for flag, duration := range map[string]*time.Duration{
		"interval": &check.Interval, "timeout": &check.Timeout,
		"start-period": &check.StartPeriod, "start-interval": &check.StartInterval,
	} {
		if *duration, err = time.ParseDuration(cmp.Or(i.flag(flag), "0")); err != nil {
			return fault.Invalid.Errorf("--%s takes a time such as 30s", flag)
		}
	}
	if check.Retries, err = strconv.Atoi(cmp.Or(i.flag("retries"), "0")); err != nil {
		return fault.Invalid.Errorf("--retries takes a number")
	}
	s.state.Config.Healthcheck, err = json.Marshal(check)
	return err
}

package main

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"

	"github.com/tiffin-sandbox/tiffin/cmd/tiffin/internal/transfer"
	"github.com/tiffin-sandbox/tiffin/core"
)

// The parsers here refuse a limit or lifetime of zero: core would take it for
// "not set" and apply its default, which is not what was asked for.

// into returns a flag's function that stores what parse returns.
func into[T any](target *T, parse func(string) (T, error)) func(string) error {
	return func(s string) (err error) {
		*target, err = parse(s)
		return err
	}
}

// appendTo is [into] for a flag that may be repeated.
func appendTo[T any](list *[]T, parse func(string) (T, error)) func(string) error {
	return func(s string) error {
		item, err := parse(s)
		if err == nil {
			*list = append(*list, item)
		}
		return err
	}
}

// putIn is [into] for a flag that adds to a map.
func putIn(m *map[string]string, parse func(string) (key, value string, err error)) func(string) error {
	return func(s string) error {
		key, value, err := parse(s)
		if err != nil {
			return err
		}
		if *m == nil {
			*m = make(map[string]string)
		}
		(*m)[key] = value
		return nil
	}
}

func parseSize(s string) (int64, error) {
	const absurd = 1 << 60 // A size that overflows may come out above this.
	n, err := units.RAMInBytes(s)
	if err != nil || n <= 0 || n > absurd {
		return 0, errors.New("give a size such as 256M or 2G")
	}
	return n, nil
}

func parseCPUs(s string) (float64, error) {
	n, err := strconv.ParseFloat(s, 64)
	if err != nil || n <= 0 {
		return 0, errors.New("give a number of cores such as 0.5 or 2")
	}
	return n, nil
}

func parseCount(s string) (int, error) {
	n, err := strconv.Atoi(s)
	if err != nil || n <= 0 {
		return 0, errors.New("give a whole number above zero")
	}
	return n, nil
}

func parseDuration(s string) (time.Duration, error) {
	d, err := time.ParseDuration(s)
	if days, isDays := strings.CutSuffix(s, "d"); isDays {
		var n uint64
		n, err = strconv.ParseUint(days, 10, 16) // More would overflow a duration.
		d = time.Duration(n) * 24 * time.Hour
	}
	if err != nil || d < time.Millisecond {
		return 0, errors.New("give a duration such as 30s, 15m, 2h or 7d")
	}
	return d, nil
}

func parseKeep(s string) (time.Duration, error) {
	if s == "forever" {
		return core.KeepForever, nil
	}
	d, err := parseDuration(s)
	if err != nil {
		return 0, fmt.Errorf("%w, or forever", err)
	}
	return d, nil
}

func parseOnExpiry(s string) (core.State, error) {
	state, known := map[string]core.State{"end": "", "stop": core.Stopped, "pause": core.Paused}[s]
	if !known {
		return "", errors.New("give end, stop or pause")
	}
	return state, nil
}

func parseTTL(s string) (time.Duration, error) {
	if s == "none" {
		return core.NoExpiry, nil
	}
	d, err := parseDuration(s)
	if err != nil {
		return 0, fmt.Errorf("%w, or none", err)
	}
	return d, nil
}

func parseLabel(s string) (key, value string, err error) {
	key, value, found := strings.Cut(s, "=")
	if !found || key == "" {
		return "", "", errors.New("give KEY=VALUE")
	}
	return key, value, nil
}

// parseEnv reads NAME=VALUE, or a NAME whose value is the host's.
func parseEnv(s string) (name, value string, err error) {
	name, value, found := strings.Cut(s, "=")
	if name == "" {
		return "", "", errors.New("give NAME=VALUE")
	}
	if !found {
		value, found = os.LookupEnv(name)
		if !found {
			return "", "", errors.New("the host has no such variable: export it, or give NAME=VALUE")
		}
	}
	return name, value, nil
}

func parseMount(s string) (core.Mount, error) {
	pair, writable := strings.CutSuffix(s, ":rw")
	if !writable {
		pair = strings.TrimSuffix(s, ":ro")
	}
	source, target, err := transfer.SplitPair(pair)
	if err != nil || !strings.HasPrefix(target, "/") {
		return core.Mount{}, errors.New("give HOST:GUEST or HOST:GUEST:rw with an absolute GUEST, such as ./data:/data")
	}
	return core.Mount{Source: source, Target: target, Writable: writable}, nil
}

// A copyPair is one use of --copy.
type copyPair struct {
	host, guest string
}

func parseCopy(s string) (pair copyPair, err error) {
	if strings.HasSuffix(s, ":rw") || strings.HasSuffix(s, ":ro") {
		if _, err := parseMount(s); err == nil {
			return pair, errors.New("a copy has no mode: give HOST:GUEST, or use --mount")
		}
	}
	if pair.host, pair.guest, err = transfer.SplitPair(s); err == nil {
		_, err = transfer.StatSource(pair.host)
	}
	return pair, err
}

// parseEntrypoint reads a script for sh.
func parseEntrypoint(s string) ([]string, error) {
	if strings.TrimSpace(s) == "" {
		return nil, errors.New("give a command such as 'python3 -m http.server'")
	}
	return []string{"sh", "-c", s}, nil
}

func parseHistory(s string) (int, error) {
	switch s {
	case "all":
		return core.AllHistory, nil
	case "none":
		return 0, nil
	}
	return parseCount(s)
}

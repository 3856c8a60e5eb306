package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/tiffin-sandbox/tiffin/core"
)

const (
	// trailInterval is how often a trail that is being followed is read again.
	trailInterval = 200 * time.Millisecond
	// trailProbeInterval is how often its sandbox is looked for. One that ends with no client
	// has its end recorded only by the next that looks.
	trailProbeInterval = 2 * time.Second
)

// findTrail returns the sandbox that the arguments name, or else the only one with some labels.
func findTrail(ctx context.Context, client *core.Client, args []string, labels map[string]string) (string, error) {
	if len(args) > 0 {
		return args[0], nil
	}
	infos, err := client.ListAll(ctx, labels)
	if err != nil {
		return "", err
	}
	ends, err := client.ListEnded(ctx, labels)
	if err != nil {
		return "", err
	}
	ids := append(idsOf(infos), idsOfEnded(ends)...)
	switch len(ids) {
	case 0:
		return "", fmt.Errorf("no sandbox has the labels %s, nor had them within the last week", formatLabels(labels))
	case 1:
		return ids[0], nil
	}
	return "", fmt.Errorf("%d sandboxes have those labels, among them %s: give an id, which `tiffin ls --all` and "+
		"`tiffin ls --ended` list", len(ids), strings.Join(ids[:2], " and "))
}

func idsOfEnded(ends []core.End) []string {
	ids := make([]string, len(ends))
	for i, end := range ends {
		ids[i] = end.ID
	}
	return ids
}

// listEnded prints the sandboxes that have ended and still have a trail.
func (a *app) listEnded(ctx context.Context, client *core.Client, labels map[string]string, quiet, asJSON bool) error {
	ends, err := client.ListEnded(ctx, labels)
	switch {
	case err != nil:
		return err
	case asJSON:
		return a.printJSON(ends)
	case quiet:
		return a.printLines(idsOfEnded(ends)...)
	}
	rows := [][]string{{"ID", "ENDED", "LABELS", "REASON"}}
	for _, end := range ends {
		rows = append(rows, []string{end.ID, formatTime(end.At), formatLabels(end.Labels), end.Reason})
	}
	return a.printTable(rows)
}

// followTrail returns a sandbox's events as they come, until it has ended. It neither wakes
// the sandbox nor keeps it running.
func followTrail(ctx context.Context, client *core.Client, ref string) iter.Seq2[core.Event, error] {
	return func(yield func(core.Event, error) bool) {
		var (
			cursor   int64
			isGone   bool
			probedAt time.Time
		)
		for {
			if time.Since(probedAt) > trailProbeInterval {
				// A name is free again once its sandbox has ended, so the id takes its place.
				ref, isGone = probe(ctx, client, ref)
				probedAt = time.Now()
			}
			for event, err := range client.AuditAfter(ctx, ref, cursor) {
				if !yield(event, err) || err != nil {
					return
				}
				cursor, isGone = event.Cursor, isGone || event.Kind == core.EventEnd
			}
			if isGone {
				return
			}
			select {
			case <-time.After(trailInterval):
			case <-ctx.Done():
				yield(core.Event{}, context.Cause(ctx))
				return
			}
		}
	}
}

// probe returns a sandbox's id if it can, and whether the sandbox has ended.
func probe(ctx context.Context, client *core.Client, ref string) (id string, isGone bool) {
	sb, err := client.Connect(ctx, ref)
	if err != nil {
		return ref, errors.Is(err, core.ErrLost) || errors.Is(err, core.ErrNotFound)
	}
	defer sb.Close()
	return sb.ID(), false
}

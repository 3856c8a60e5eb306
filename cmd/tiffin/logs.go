package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/safetext"
)

func (a *app) logsCommand() *cobra.Command {
	var (
		labels         map[string]string
		follow, asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "logs {ID | --label KEY=VALUE} [flags]",
		Short: "Print a sandbox's audit trail, also after it has ended",
		Long: `Print a sandbox's audit trail: its commands, their exits, the files changed
through Tiffin, and each network decision. It holds no output, and at least the
last 16 MiB of events. It outlives the sandbox by up to a week.`,
		Example: `  tiffin logs "$id" --follow
  tiffin logs --label job=nightly`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(labels) > 0 {
				return operands()(cmd, args)
			}
			return operands("ID")(cmd, args)
		},
		RunE: a.action(func(ctx context.Context, args []string) error {
			return a.withObserver(ctx, func(client *core.Client) error {
				id, err := findTrail(ctx, client, args, labels)
				if err != nil {
					return err
				}
				switch {
				case follow && asJSON:
					return writeEventObjects(a.Stdout, followTrail(ctx, client, id))
				case follow:
					return writeEventLines(a.Stdout, followTrail(ctx, client, id))
				}
				write := writeEventLines
				if asJSON {
					write = writeEventArray
				}
				out := bufio.NewWriter(a.Stdout)
				err = write(out, client.AuditAfter(ctx, id, 0))
				return cmp.Or(err, out.Flush())
			})
		}),
	}
	cmd.Flags().Func("label", "find the sandbox, even an ended one, by `KEY=VALUE` (repeatable: all must match)",
		putIn(&labels, parseLabel))
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on until the sandbox ends (with --json, an object a line)")
	jsonFlag(cmd, &asJSON)
	return cmd
}

// writeEventObjects writes a line of JSON for each event, as it is read.
func writeEventObjects(w io.Writer, events iter.Seq2[core.Event, error]) error {
	for event, err := range events {
		if err != nil {
			return err
		}
		indented, err := encodeJSON(event, "")
		if err != nil {
			return err
		}
		var line bytes.Buffer
		if err := json.Compact(&line, indented); err != nil {
			return err
		}
		if _, err := fmt.Fprintln(w, &line); err != nil {
			return err
		}
	}
	return nil
}

// writeEventLines writes a line for each event, as it is read.
func writeEventLines(w io.Writer, events iter.Seq2[core.Event, error]) error {
	for event, err := range events {
		if err != nil {
			return err
		}
		line := fmt.Sprintf("%s  %-8s  %s", formatTime(event.Time), event.Kind, describeEvent(event))
		if _, err := fmt.Fprintln(w, safetext.Escape(strings.TrimRight(line, " "))); err != nil {
			return err
		}
	}
	return nil
}

// writeEventArray writes the events as one JSON array, each as it is read.
func writeEventArray(w io.Writer, events iter.Seq2[core.Event, error]) error {
	separator, end := "[", "[]\n"
	for event, err := range events {
		if err != nil {
			return err
		}
		encoded, err := encodeJSON(event, "  ")
		if err != nil {
			return err
		}
		if _, err := fmt.Fprintf(w, "%s\n  %s", separator, encoded); err != nil {
			return err
		}
		separator, end = ",", "\n]\n"
	}
	_, err := io.WriteString(w, end)
	return err
}

func describeEvent(e core.Event) string {
	var parts []string
	add := func(present bool, text string) {
		if present {
			parts = append(parts, text)
		}
	}
	add(e.Process != "", "["+e.Process+"]")
	add(len(e.Args) > 0, words(e.Args))
	add(e.Script != "", "script "+strconv.QuoteToGraphic(e.Script))
	if e.Exit != nil {
		parts = append(parts, fmt.Sprintf("%s after %s", e.Exit, e.Exit.Duration.Round(time.Millisecond)))
	}
	switch e.Kind {
	case core.EventCommand:
		add(e.Path != "", "(in "+word(e.Path)+")")
	case core.EventCopy:
		parts = append(parts, word(e.Detail), "to", word(e.Path))
	case core.EventNetwork:
		parts = append(parts, formatNetwork(*cmp.Or(e.Network, &core.Network{})))
	case core.EventRefuse:
		parts = append(parts, e.Host+":", cmp.Or(e.Refusal, &core.Refusal{}).Reason)
	case core.EventLookup, core.EventConnect, core.EventSecret:
		parts = append(parts, e.Host)
		add(e.Detail != "", "("+e.Detail+")")
	case core.EventMove:
		parts = append(parts, word(e.Path), "to", word(e.Detail))
	default:
		add(e.Path != "", word(e.Path))
		add(e.Detail != "", e.Detail)
	}
	add(e.User != "", "(as "+word(e.User)+")")
	add(e.Error != "", "failed: "+e.Error)
	return strings.Join(parts, " ")
}

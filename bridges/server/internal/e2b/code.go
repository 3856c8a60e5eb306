package e2b

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/heartbeat"
	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

type executeRequest struct {
	Code     string            `json:"code"`
	Context  string            `json:"context_id"`
	Language string            `json:"language"`
	Env      map[string]string `json:"env_vars"`
}

// contextFor returns the context that a cell runs in. It starts a language's default one.
func contextFor(c *call, req *executeRequest) (string, error) {
	if req.Context != "" && req.Language != "" {
		return "", fault.Invalid.Errorf("give a context or a language, not both")
	}
	name := cmp.Or(req.Context, defaultContext(req.Language))
	infos, err := c.sb.Code.List(c.ctx)
	switch {
	case err != nil || slices.ContainsFunc(infos, func(info core.ContextInfo) bool { return info.Name == name }):
		return name, err
	case req.Context != "" && !isStanding(name):
		return "", fault.NotFound.Errorf("there is no context %.80q", name)
	}
	_, err = startContext(c, name, strings.TrimPrefix(name, defaultPrefix), "")
	if !errors.Is(err, core.ErrExists) { // Another cell may be first.
		return name, err
	}
	return name, nil
}

// A line is one event of a cell. Each has a "type".
type line map[string]any

// execute runs a cell, and answers with a line of JSON for each event. A client that
// leaves, as the SDKs do at their timeout, interrupts the cell.
func execute(c *call) error {
	var req executeRequest
	if err := c.decode(&req); err != nil {
		return err
	}
	name, err := contextFor(c, &req)
	if err != nil {
		return err
	}
	// The SDKs start the cell's timeout when the headers arrive.
	c.w.Header().Set("Content-Type", "application/x-ndjson")
	reply := http.NewResponseController(c.w)
	_ = reply.Flush() // a failure to write also ends c.ctx
	write := func(event line) error {
		data, err := json.Marshal(event)
		if err == nil {
			_, err = c.w.Write(append(escapeUnicode(data), '\n'))
		}
		return cmp.Or(err, reply.Flush())
	}
	out := heartbeat.Start(pingInterval, line{"type": "keepalive"}, write)
	defer out.Stop()
	err = runCell(c, core.Cell{Code: req.Code, Context: name, Env: req.Env}, func(event line) { _ = out.Send(event) })
	if err != nil {
		return &lateError{c.explain(err), gone(err) || c.ctx.Err() != nil}
	}
	return nil
}

func runCell(c *call, cell core.Cell, send func(line)) error {
	printer := func(stream string) func(string) {
		return func(text string) { send(line{"type": stream, "text": text, "timestamp": time.Now().UnixNano()}) }
	}
	cell.OnStdout, cell.OnStderr = printer("stdout"), printer("stderr")
	cell.OnResult = func(d core.Display) { send(resultOf(d)) }
	e, err := c.sb.Code.Run(c.ctx, cell)
	switch {
	case gone(err):
		return err
	case err != nil:
		e = &core.Execution{Error: &core.CellError{Name: "SandboxError", Message: err.Error()}}
	default:
		send(line{"type": "number_of_executions", "execution_count": e.Count})
	}
	if e.Error != nil {
		send(line{"type": "error", "name": e.Error.Name, "value": e.Error.Message, "traceback": e.Error.Traceback})
	}
	send(line{"type": "end_of_execution"})
	return err
}

// chartType is the media type under which the interpreter gives the data of a figure.
const chartType = "e2b/chart"

// unquoted takes the quotes off the text of a string, as E2B does.
func unquoted(text string) string {
	if len(text) >= 2 && text[0] == text[len(text)-1] && (text[0] == '"' || text[0] == '\'') {
		return text[1 : len(text)-1]
	}
	return text
}

func resultOf(d core.Display) line {
	result := line{"type": "result", "is_main_result": d.Main}
	for form, text := range map[string]string{
		"text": unquoted(d.Text), "html": d.HTML, "markdown": d.Markdown,
		"latex": d.LaTeX, "svg": d.SVG, "javascript": d.JavaScript,
	} {
		if text != "" {
			result[form] = text
		}
	}
	for form, data := range map[string][]byte{"png": d.PNG, "jpeg": d.JPEG, "pdf": d.PDF} {
		if len(data) > 0 {
			result[form] = data
		}
	}
	if len(d.JSON) > 0 {
		result["json"] = d.JSON
	}
	extra := maps.Clone(d.Extra)
	if chart, ok := extra[chartType]; ok {
		result["chart"] = chart
		delete(extra, chartType)
	}
	if len(extra) > 0 {
		result["extra"] = extra
	}
	if t := d.Table; t != nil && len(t.Rows) == t.TotalRows { // E2B has no way to say that rows are missing
		result["data"] = columnsOf(t)
	}
	return result
}

// columnsOf returns a table as an object of its columns, in their order.
func columnsOf(t *core.Table) json.RawMessage {
	members := make([]string, len(t.Columns))
	for i, name := range t.Columns {
		values := make([]json.RawMessage, len(t.Rows))
		for j, row := range t.Rows {
			values[j] = row[i]
		}
		member, _ := json.Marshal(map[string]any{name: values}) // The values came from JSON.
		members[i] = strings.TrimSuffix(strings.TrimPrefix(string(member), "{"), "}")
	}
	return json.RawMessage("{" + strings.Join(members, ",") + "}")
}

// escapeUnicode makes JSON all ASCII, since some SDKs decode each packet by itself.
func escapeUnicode(data []byte) []byte {
	ascii := make([]byte, 0, len(data)+1)
	for _, r := range string(data) {
		if r < utf8.RuneSelf {
			ascii = append(ascii, byte(r))
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			ascii = fmt.Appendf(ascii, `\u%04x`, unit)
		}
	}
	return ascii
}

package e2b

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"net/http"
	"net/url"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/compat"
	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/fleet"
	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

const defaultPageSize = 100

// A detail describes a sandbox. The Python SDK fails if any field is missing.
type detail struct {
	identity
	State     core.State        `json:"state"`
	StartedAt time.Time         `json:"startedAt"`
	EndAt     time.Time         `json:"endAt"`
	CPUs      int               `json:"cpuCount"`
	MemoryMB  int64             `json:"memoryMB"`
	DiskMB    int64             `json:"diskSizeMB"`
	Metadata  map[string]string `json:"metadata"`
	Internet  bool              `json:"allowInternetAccess"`
	Network   struct {
		egress
		PublicPorts bool   `json:"allowPublicTraffic"`
		HostMask    string `json:"maskRequestHost,omitempty"`
	} `json:"network"`
	Lifecycle struct {
		OnTimeout  string `json:"onTimeout"`
		AutoResume bool   `json:"autoResume"`
	} `json:"lifecycle"`
	// ExpiresAt is for a paused sandbox. Retention is always null.
	ExpiresAt *time.Time `json:"expiresAt"`
	Retention *int       `json:"pausedRetentionSeconds"`
}

func (h *Handler) describe(info core.Info) detail {
	d := detail{
		identity: h.identify(info.ID, info.Labels), State: stateOf(info),
		StartedAt: info.CreatedAt.UTC(), EndAt: info.ExpiresAt.UTC(),
		CPUs: cpuCount(info), MemoryMB: info.Limits.Memory >> 20, DiskMB: info.Limits.Disk >> 20,
		Metadata: maps.Clone(info.Labels), Internet: info.Network.Public,
	}
	maps.DeleteFunc(d.Metadata, func(key, _ string) bool { return fleet.IsReserved(key) })
	d.Network.egress, d.Network.PublicPorts = egressOf(info.Network), h.isPublic(info)
	d.Network.HostMask = info.Labels[hostLabel]
	d.Lifecycle.OnTimeout, d.Lifecycle.AutoResume = "kill", info.Labels[resumeLabel] != ""
	if info.OnExpiry != "" {
		d.Lifecycle.OnTimeout = "pause"
	}
	switch {
	case info.ExpiresAt.IsZero():
		d.EndAt = d.StartedAt.AddDate(100, 0, 0)
	case isPaused(info) && info.OnExpiry == "":
		d.ExpiresAt = new(d.EndAt)
	}
	return d
}

// stateOf returns one of E2B's two states.
func stateOf(info core.Info) core.State {
	if isPaused(info) {
		return core.Paused
	}
	return core.Running
}

func cpuCount(info core.Info) int { return cmp.Or(int(math.Ceil(info.Limits.CPUs)), runtime.NumCPU()) }

func (h *Handler) get(c *call) error {
	_, info, err := c.open()
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, h.describe(info))
}

// sandboxes lists the tenant's sandboxes that this protocol made, and that have the labels.
func (c *call) sandboxes(labels map[string]string) ([]core.Info, error) {
	all := map[string]string{}
	maps.Copy(all, labels)
	all[versionLabel] = labelsVersion
	return c.keeper().ListAll(c.ctx, all)
}

func (h *Handler) list(c *call) error {
	query := c.r.URL.Query()
	labels, err := parseMetadata(query.Get("metadata"))
	if err == nil {
		err = fleet.CheckLabels(labels)
	}
	if err != nil {
		return err
	}
	if template := query.Get("template"); template != "" {
		labels[templateLabel] = template
	}
	var after time.Time
	if text := query.Get("startedAfter"); text != "" && after.UnmarshalText([]byte(text)) != nil {
		return fault.Invalid.Errorf("startedAfter: %.40q is not a time such as 2026-01-31T12:00:00Z", text)
	}
	states := strings.FieldsFunc(strings.Join(query["state"], ","), func(r rune) bool { return r == ',' })
	for _, state := range states {
		if state != string(core.Running) && state != string(core.Paused) {
			return fault.Invalid.Errorf(`state: %.40q is not "running" or "paused"`, state)
		}
	}
	infos, err := c.sandboxes(labels)
	if err != nil {
		return err
	}
	infos = slices.DeleteFunc(infos, func(info core.Info) bool {
		return info.CreatedAt.Before(after) || len(states) > 0 && !slices.Contains(states, string(stateOf(info)))
	})
	return replyPage(c, infos, func(info core.Info) string { return position(info.CreatedAt, info.ID) }, h.describe)
}

// parseMetadata reads a filter: a query whose keys and values were escaped beforehand.
func parseMetadata(filter string) (map[string]string, error) {
	pairs, err := url.ParseQuery(filter)
	labels := make(map[string]string)
	for key, values := range pairs {
		key, keyErr := url.PathUnescape(key)
		value, valueErr := url.PathUnescape(values[0])
		labels[key], err = value, cmp.Or(err, keyErr, valueErr)
	}
	if err != nil {
		return nil, fault.Invalid.Errorf("metadata: %w", err)
	}
	return labels, nil
}

// position sorts by age. As a cursor, it holds its place when items come and go.
func position(created time.Time, id string) string {
	return fmt.Sprintf("%020d-%s", created.UnixNano(), id)
}

// replyPage answers with the page of items that the query asks for, newest first by default.
func replyPage[T, Shown any](c *call, items []T, positionOf func(T) string, show func(T) Shown) error {
	query := c.r.URL.Query()
	limit, err := strconv.Atoi(cmp.Or(query.Get("limit"), strconv.Itoa(defaultPageSize)))
	if err != nil || limit < 1 {
		return fault.Invalid.Errorf("limit: %.40q is not a positive number", query.Get("limit"))
	}
	direction, ok := map[string]int{"": -1, "desc": -1, "asc": +1}[query.Get("order")]
	if !ok {
		return fault.Invalid.Errorf(`order: %.40q is not "asc" or "desc"`, query.Get("order"))
	}
	if last := query.Get("nextToken"); last != "" {
		items = slices.DeleteFunc(items, func(item T) bool { return cmp.Compare(positionOf(item), last) != direction })
	}
	slices.SortFunc(items, func(a, b T) int { return direction * cmp.Compare(positionOf(a), positionOf(b)) })
	if len(items) > limit {
		items = items[:limit]
		c.w.Header().Set("X-Next-Token", positionOf(items[limit-1]))
	}
	page := make([]Shown, len(items))
	for i, item := range items {
		page[i] = show(item)
	}
	return c.reply(http.StatusOK, page)
}

// A metric is one sample. Core measures neither the cache nor the disk's use.
type metric struct {
	Time       time.Time `json:"timestamp"`
	Unix       int64     `json:"timestampUnix"`
	CPUs       int       `json:"cpuCount"`
	CPUPercent float64   `json:"cpuUsedPct"`
	MemUsed    int64     `json:"memUsed"`
	MemTotal   int64     `json:"memTotal"`
	MemCache   int64     `json:"memCache"`
	DiskUsed   int64     `json:"diskUsed"`
	DiskTotal  int64     `json:"diskTotal"`
}

// measure answers with a sample that it takes now, if now is in the range asked for.
func measure(c *call) error {
	query, now := c.r.URL.Query(), time.Now()
	start, startErr := strconv.ParseInt(cmp.Or(query.Get("start"), "0"), 10, 64)
	end, endErr := strconv.ParseInt(cmp.Or(query.Get("end"), strconv.FormatInt(now.Unix(), 10)), 10, 64)
	if startErr != nil || endErr != nil {
		return fault.Invalid.Errorf("start and end are whole seconds since 1970")
	}
	sb, info, err := c.open()
	if err != nil {
		return err
	}
	if now.Unix()+1 < start || now.Unix()-1 > end { // a client's "now" is rounded
		return c.reply(http.StatusOK, []metric{})
	}
	percent, memory, err := compat.Sample(c.ctx, sb, compat.SampleTime, float64(cpuCount(info)))
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, []metric{{
		Time: now.UTC(), Unix: now.Unix(), CPUs: cpuCount(info), CPUPercent: percent,
		MemUsed: memory, MemTotal: info.Limits.Memory, DiskTotal: info.Limits.Disk,
	}})
}

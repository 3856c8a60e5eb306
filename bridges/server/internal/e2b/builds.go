package e2b

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/keyring"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

const (
	// maxBuilds is how many of a key's builds may be waiting or running.
	maxBuilds = 16
	// buildRetention is how long a build may wait, and how long its outcome is then kept.
	buildRetention = time.Hour
	// maxBuildsKept bounds the outcomes that are kept for a key.
	maxBuildsKept = 100
	// A build's log has at most so many lines, and a reply so many.
	maxLogLines, logPage = 5000, 100
)

// The statuses of a build.
const (
	waiting  = "waiting"
	building = "building"
	ready    = "ready"
	failed   = "error"
)

// builds are those of one key that the server still knows. Only their results outlive it.
type builds struct {
	mu      sync.Mutex // guards these, and each build's status, log and reason
	all     []*build
	uploads uploads
}

type build struct {
	id      string
	request buildRequest
	name    string
	tags    []string

	status    string
	changedAt time.Time
	log       []logEntry
	reason    *buildFailure
}

type buildRequest struct {
	Name     string   `json:"name"`
	Tags     []string `json:"tags"`
	CPUs     uint16   `json:"cpuCount"`
	MemoryMB uint32   `json:"memoryMB"`
}

type logEntry struct {
	Time    time.Time `json:"timestamp"`
	Level   string    `json:"level"`
	Message string    `json:"message"`
}

type buildFailure struct {
	Message string `json:"message"`
	Step    string `json:"step"`
}

// buildsOf returns a key's builds, locked.
func (h *Handler) buildsOf(key *keyring.Key) *builds {
	found, _ := h.builds.LoadOrStore(key.Tenant.Name(), new(builds))
	own := found.(*builds)
	own.mu.Lock()
	return own
}

// tidy forgets old builds, and drops the uploads if no build can need them. It returns how
// many are waiting or running. The caller holds the lock.
func (own *builds) tidy() (active int) {
	excess := len(own.all) - maxBuildsKept
	own.all = slices.DeleteFunc(own.all, func(b *build) bool {
		isExcess := excess > 0 && (b.status == ready || b.status == failed)
		if isExcess {
			excess--
		}
		return isExcess || b.status != building && time.Since(b.changedAt) >= buildRetention
	})
	for _, b := range own.all {
		if b.status == waiting || b.status == building {
			active++
		}
	}
	if active == 0 {
		own.uploads.clear()
	}
	return active
}

// find returns the build that a call names. The caller holds the lock.
func (own *builds) find(c *call) (*build, error) {
	for _, b := range own.all {
		if b.id == c.r.PathValue("build") && templateID(b.name) == c.id {
			return b, nil
		}
	}
	return nil, fault.NotFound.Errorf("there is no such build: it is over an hour old, or the server has restarted")
}

func (h *Handler) requestBuild(c *call) error {
	b := &build{id: uuid.NewString(), status: waiting, changedAt: time.Now()}
	if err := c.decode(&b.request); err != nil {
		return err
	}
	name, tag, hasTag := strings.Cut(b.request.Name, ":")
	b.name, b.tags = name, b.request.Tags
	if hasTag || len(b.tags) == 0 {
		b.tags = append(b.tags, cmp.Or(tag, defaultTag))
	}
	if err := cmp.Or(checkNames(name), checkNames(b.tags...)); err != nil {
		return err
	}
	if _, isMapped := h.cfg.Templates[name]; isMapped || slices.Contains(builtinTemplates, name) {
		return fault.Permission.Errorf("the template %q is the server's own: choose another name", name)
	}

	own := h.buildsOf(c.key)
	hasRoom := own.tidy() < maxBuilds
	if hasRoom {
		own.all = append(own.all, b)
	}
	own.mu.Unlock()
	if !hasRoom {
		return fault.Limit.Errorf("this key has its limit of %d builds that have not ended: wait for one", maxBuilds)
	}
	time.AfterFunc(buildRetention, func() { // The client may never start it.
		own.mu.Lock()
		defer own.mu.Unlock()
		own.tidy()
	})
	return c.reply(http.StatusAccepted, map[string]any{
		"templateID": templateID(name), "buildID": b.id, "public": false,
		"names": []string{name}, "aliases": []string{name}, "tags": b.tags,
	})
}

func (h *Handler) startBuild(c *call) error {
	var recipe recipe
	if err := c.decode(&recipe); err != nil {
		return err
	}
	own := h.buildsOf(c.key)
	b, err := own.find(c)
	if err == nil && b.status != waiting {
		err = fault.Exists.Errorf("that build has already started")
	}
	if err == nil {
		b.status = building
	}
	own.mu.Unlock()
	if err != nil {
		return err
	}

	run := &buildRun{handler: h, tenant: c.key.Tenant, own: own, build: b, recipe: recipe, step: "base"}
	c.key.Tenant.Go(func(ctx context.Context) { run.finish(run.do(ctx)) })
	return c.reply(http.StatusAccepted, nil)
}

func (h *Handler) buildStatus(c *call) error {
	query := c.r.URL.Query()
	offset, offsetErr := strconv.ParseUint(cmp.Or(query.Get("logsOffset"), "0"), 10, 31)
	limit, limitErr := strconv.ParseUint(cmp.Or(query.Get("limit"), strconv.Itoa(logPage)), 10, 31)
	if offsetErr != nil || limitErr != nil {
		return fault.Invalid.Errorf("logsOffset and limit are counts of entries")
	}
	own := h.buildsOf(c.key)
	b, err := own.find(c)
	var reply map[string]any
	if err == nil {
		rest := b.log[min(int(offset), len(b.log)):]
		reply = map[string]any{
			"templateID": c.id, "buildID": b.id, "status": b.status,
			"logs": []string{}, "logEntries": append([]logEntry{}, rest[:min(len(rest), int(limit), logPage)]...),
		}
		if b.reason != nil {
			reply["reason"] = b.reason
		}
	}
	own.mu.Unlock()
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, reply)
}

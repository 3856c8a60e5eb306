package e2b

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"unicode"

	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/fleet"
	"github.com/tiffin-sandbox/tiffin/core"
	"github.com/tiffin-sandbox/tiffin/internal/build/steps"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// A template is the tenant's snapshots whose image has these labels, one for each tag. They
// share their layers, and count and go as any other snapshots do.
const (
	templateLabels = ownLabels + "template."
	formatLabel    = templateLabels + "version"
	nameLabel      = templateLabels + "name"
	tagLabel       = templateLabels + "tag"
	buildLabel     = templateLabels + "build"
	startLabel     = templateLabels + "start"
	readyLabel     = templateLabels + "ready"
	cpusLabel      = templateLabels + "cpus"
	memoryLabel    = templateLabels + "memory-mb"
	templateFormat = "1"

	defaultTag = "default"
	maxTags    = 20
)

// A version is what one tag of a template stands for.
type version struct {
	core.Snapshot
	name, tag, build string
}

// templateID returns the id that goes with a template's name.
func templateID(name string) string { return fmt.Sprintf("%.10x", sha256.Sum256([]byte(name))) }

// snapshotName returns the name of a version's snapshot.
func snapshotName(name, tag string) string {
	return fmt.Sprintf("e2b.%s.%.8x", templateID(name), sha256.Sum256([]byte(tag)))
}

// checkNames fails unless each is fit to be the name of a template or a tag.
func checkNames(names ...string) error {
	if len(names) > maxTags {
		return fault.Limit.Errorf("one request takes at most %d tags", maxTags)
	}
	isOdd := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("._-/", r)
	}
	for _, name := range names {
		if name == "" || len(name) > 128 || strings.ContainsFunc(name, isOdd) {
			return fault.Invalid.Errorf(
				`%.140q is not a name or a tag: use up to 128 letters, digits, ".", "_" and "-"`, name)
		}
	}
	return nil
}

// versionsOf returns the versions of the template with a name or an id, oldest first.
func versionsOf(ctx context.Context, tenant *fleet.Tenant, template string) ([]version, error) {
	snapshots, err := tenant.Snapshots(ctx)
	var versions []version
	for _, snapshot := range snapshots {
		labels := labelsOf(snapshot)
		v := version{snapshot, labels[nameLabel], labels[tagLabel], labels[buildLabel]}
		// The snapshot of a sandbox has its template's labels too.
		isVersion := snapshot.Name == snapshotName(v.name, v.tag)
		if isVersion && (template == v.name || template == templateID(v.name)) {
			versions = append(versions, v)
		}
	}
	return versions, err
}

// labelsOf returns a snapshot's labels, if it is of a template that this release knows.
func labelsOf(snapshot core.Snapshot) map[string]string {
	if snapshot.Config == nil || snapshot.Config.Labels[formatLabel] != templateFormat {
		return nil
	}
	return snapshot.Config.Labels
}

// findVersion finds a template's name or id, and optionally ":" and a tag or a build's id.
func findVersion(ctx context.Context, tenant *fleet.Tenant, ref string) (version, error) {
	template, tag, _ := strings.Cut(ref, ":")
	tag = cmp.Or(tag, defaultTag)
	versions, err := versionsOf(ctx, tenant, template)
	for _, v := range versions {
		if v.tag == tag || v.build == tag {
			return v, nil
		}
	}
	return version{}, cmp.Or(err, errNoTemplate(ref))
}

func errNoTemplate(ref string) error {
	return fault.NotFound.Errorf("template '%.140s' not found", ref)
}

// saveVersions makes a state, which has a template's labels, what some of its tags stand for.
func saveVersions(
	ctx context.Context, tenant *fleet.Tenant, builder *steps.Builder, state steps.State, tags []string,
) error {
	state.Config.Labels = maps.Clone(state.Config.Labels)
	for _, tag := range tags {
		state.Config.Labels[tagLabel] = tag
		name := snapshotName(state.Config.Labels[nameLabel], tag)
		if _, err := tenant.SaveBuilt(ctx, builder, state, name); err != nil {
			return err
		}
	}
	return nil
}

func (h *Handler) findAlias(c *call, name string) error {
	_, isMapped := h.cfg.Templates[name]
	versions, err := versionsOf(c.ctx, c.key.Tenant, name)
	switch {
	case err != nil:
		return err
	case isMapped || slices.Contains(builtinTemplates, name):
		return c.reply(http.StatusOK, map[string]any{"templateID": name, "public": true})
	case len(versions) == 0:
		return errNoTemplate(name)
	}
	return c.reply(http.StatusOK, map[string]any{"templateID": templateID(versions[0].name), "public": false})
}

// getBeneathTemplates answers two routes whose patterns overlap.
func (h *Handler) getBeneathTemplates(c *call) error {
	switch name := c.r.PathValue("name"); {
	case c.id == "aliases":
		return h.findAlias(c, name)
	case name == "tags":
		return listTags(c)
	}
	return unsupported(c)
}

func listTags(c *call) error {
	versions, err := versionsOf(c.ctx, c.key.Tenant, c.id)
	if err != nil || len(versions) == 0 {
		return cmp.Or(err, errNoTemplate(c.id))
	}
	var tags []map[string]any
	for _, v := range versions {
		tags = append(tags, map[string]any{"tag": v.tag, "buildID": v.build, "createdAt": v.CreatedAt})
	}
	return c.reply(http.StatusOK, tags)
}

func assignTags(c *call) error {
	var req struct {
		Target string   `json:"target"`
		Tags   []string `json:"tags"`
	}
	if err := c.decode(&req); err != nil {
		return err
	}
	if err := checkNames(req.Tags...); err != nil {
		return err
	}
	tenant := c.key.Tenant
	target, err := findVersion(c.ctx, tenant, req.Target)
	if err != nil {
		return err
	}
	err = tenant.Build(c.ctx, fleet.BuildOptions{}, func(builder *steps.Builder) error {
		state, err := builder.From(c.ctx, target.ID)
		if err != nil {
			return err
		}
		others := slices.DeleteFunc(slices.Clone(req.Tags), func(tag string) bool { return tag == target.tag })
		return saveVersions(c.ctx, tenant, builder, state, others)
	})
	if err != nil {
		return err
	}
	return c.reply(http.StatusCreated, map[string]any{"tags": req.Tags, "buildID": target.build})
}

func removeTags(c *call) error {
	var req struct {
		Name string   `json:"name"`
		Tags []string `json:"tags"`
	}
	if err := c.decode(&req); err != nil {
		return err
	}
	return removeVersions(c, req.Name, func(v version) bool { return slices.Contains(req.Tags, v.tag) })
}

// removeTemplate removes a template or a snapshot, which have one route.
func removeTemplate(c *call) error {
	err := removeVersions(c, c.id, func(version) bool { return true })
	if errors.Is(err, core.ErrNotFound) {
		return removeSnapshot(c)
	}
	return err
}

func removeVersions(c *call, template string, isChosen func(version) bool) error {
	versions, err := versionsOf(c.ctx, c.key.Tenant, template)
	if err != nil || len(versions) == 0 {
		return cmp.Or(err, errNoTemplate(template))
	}
	for _, v := range versions {
		if !isChosen(v) {
			continue
		}
		if err := c.key.Tenant.RemoveSnapshot(c.ctx, v.ID); err != nil {
			return err
		}
	}
	return c.reply(http.StatusNoContent, nil)
}

package e2b

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/tiffin-sandbox/tiffin/core"
)

// languages gives E2B's name for the languages that have several.
var languages = map[string]string{"": "python", "js": "javascript", "ts": "typescript", "shell": "bash"}

func languageOf(name string) string {
	return cmp.Or(languages[strings.ToLower(name)], strings.ToLower(name))
}

// extrasVariable has Python's interpreter add what E2B's template does, such as the data of charts.
const extrasVariable = "TIFFIN_NOTEBOOK"

// standingLanguages have a default context from the start on E2B. Here it is listed from
// the start, and its first cell makes it.
var standingLanguages = []string{"python", "javascript"}

const defaultPrefix = "default-"

func defaultContext(language string) string { return defaultPrefix + languageOf(language) }

func isStanding(name string) bool {
	language, isDefault := strings.CutPrefix(name, defaultPrefix)
	return isDefault && slices.Contains(standingLanguages, language)
}

type codeContext struct {
	ID       string `json:"id"`
	Language string `json:"language"`
	Dir      string `json:"cwd"`
}

func contextOf(info core.ContextInfo) codeContext {
	return codeContext{info.Name, languageOf(info.Language), info.Dir}
}

// startContext makes a context for the default user. With no name, it has a random one.
func startContext(c *call, name, language, dir string) (core.ContextInfo, error) {
	a, err := c.actAs("")
	if err != nil {
		return core.ContextInfo{}, err
	}
	spec := core.ContextSpec{
		Name: name, Language: languageOf(language), Dir: a.resolve(dir), User: a.name,
		Env: map[string]string{extrasVariable: "e2b"},
	}
	info, err := c.sb.Code.Create(c.ctx, spec)
	if errors.Is(err, core.ErrPermission) { // E2B's own interpreters are root's, so no folder is closed to them.
		spec.User = superuser
		return c.sb.Code.Create(c.ctx, spec)
	}
	return info, err
}

func createContext(c *call) error {
	var req struct {
		Language string `json:"language"`
		Dir      string `json:"cwd"`
	}
	if err := c.decode(&req); err != nil {
		return err
	}
	info, err := startContext(c, "", req.Language, req.Dir)
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, contextOf(info))
}

func listContexts(c *call) error {
	infos, err := c.sb.Code.List(c.ctx)
	if err != nil {
		return err
	}
	a, err := c.actAs("")
	if err != nil {
		return err
	}
	var contexts []codeContext
	for _, language := range standingLanguages {
		contexts = append(contexts, codeContext{defaultContext(language), language, a.home})
	}
	for _, info := range infos {
		if !isStanding(info.Name) {
			contexts = append(contexts, contextOf(info))
		}
	}
	return c.reply(http.StatusOK, contexts)
}

func removeContext(c *call) error {
	return changeContext(c, c.sb.Code.Remove)
}

func restartContext(c *call) error {
	return changeContext(c, c.sb.Code.Restart)
}

func changeContext(c *call, change func(ctx context.Context, name string) error) error {
	name := c.r.PathValue("name")
	err := change(c.ctx, name)
	if err != nil && (!errors.Is(err, core.ErrNotFound) || !isStanding(name)) {
		return err
	}
	return c.reply(http.StatusOK, nil)
}

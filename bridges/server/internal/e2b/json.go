package e2b

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/tiffin-sandbox/tiffin/bridges/server/internal/compat"
	"github.com/tiffin-sandbox/tiffin/internal/fault"
)

// alternatives says what to do about the fields that are most often refused.
var alternatives = map[string]string{
	"fromImageRegistry": "have the server's user run `docker login`",
	"rules":             "use Tiffin's own API, whose secrets put a credential in requests",
}

// unmarshal reads a request into a pointer to a struct. A field that the struct lacks
// is refused unless it is empty: so nothing that is asked for is ignored, and yet a
// newer SDK may send its defaults.
func unmarshal(data []byte, req any) error {
	if err := compat.Unmarshal(data, req); !errors.Is(err, compat.ErrUnknownField) {
		return err
	}
	var loose any
	if err := cmp.Or(json.Unmarshal(data, req), json.Unmarshal(data, &loose)); err != nil {
		return compat.JSONError(err)
	}
	return checkFields(loose, reflect.TypeOf(req))
}

func checkFields(value any, t reflect.Type) error {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	object, ok := value.(map[string]any)
	if !ok || t.Kind() != reflect.Struct {
		return nil
	}
	fields := reflect.VisibleFields(t)
	for _, name := range slices.Sorted(maps.Keys(object)) {
		i := slices.IndexFunc(fields, func(f reflect.StructField) bool {
			tag, _, _ := strings.Cut(f.Tag.Get("json"), ",")
			return tag != "" && tag == name
		})
		switch {
		case i >= 0:
			if err := checkFields(object[name], fields[i].Type); err != nil {
				return err
			}
		case !isEmpty(object[name]):
			fix := "leave it out"
			if other, ok := alternatives[name]; ok {
				fix += ", and " + other
			}
			return fault.Unsupported.Errorf("Tiffin does not support E2B's %.80q: %s", name, fix)
		}
	}
	return nil
}

// isEmpty reports whether a JSON value asks for nothing.
func isEmpty(value any) bool {
	switch v := value.(type) {
	case map[string]any:
		return isEmpty(slices.Collect(maps.Values(v)))
	case []any:
		return !slices.ContainsFunc(v, func(item any) bool { return !isEmpty(item) })
	}
	return value == nil || reflect.ValueOf(value).IsZero()
}

// decode reads the call's body.
func (c *call) decode(req any) error {
	data, err := compat.ReadBody(c.w, c.r, c.maxBody)
	if err != nil {
		return err
	}
	return unmarshal(data, req)
}

// reply answers the call. The body may be nil.
func (c *call) reply(status int, body any) error {
	if err := compat.WriteJSON(c.w, status, body); err != nil {
		return &lateError{err, true}
	}
	return nil
}

// isFalse reports whether an optional flag was turned off.
func isFalse(flag *bool) bool { return flag != nil && !*flag }

// isTrue reports whether an optional flag was turned on.
func isTrue(flag *bool) bool { return flag != nil && *flag }

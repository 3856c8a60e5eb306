package e2b

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"

	"github.com/tiffin-sandbox/tiffin/internal/guest/fault"
)

// alternatives says what to do about the fields that are most often refused.
var alternatives = map[string]string{
	"autoPause":  "call pause before the timeout",
	"autoResume": "call connect to resume",
	"rules":      "use Tiffin's own API, whose secrets put a credential in requests",
}

// unmarshal reads a request into a pointer to a struct. A field that the struct lacks
// is refused unless it is empty: so nothing that is asked for is ignored, and yet a
// newer SDK may send its defaults.
func unmarshal(data []byte, req any) error {
	if len(bytes.TrimSpace(data)) == 0 {
		return nil
	}
	var loose any
	err := json.Unmarshal(data, &loose)
	if err == nil {
		err = json.Unmarshal(data, req)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fault.Invalid.Errorf("the request's field %q cannot be this %.40s", mismatch.Field, mismatch.Value)
	}
	if err != nil {
		return fault.Invalid.Errorf("the request is not valid JSON: %w", err)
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
	data, err := io.ReadAll(c.r.Body)
	if large, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return fault.Mark(errTooLarge, fmt.Errorf("the request is over the limit of %d bytes (limits.request)", large.Limit))
	}
	if err != nil {
		return fault.Invalid.Errorf("read the request: %w", err)
	}
	return unmarshal(data, req)
}

// reply answers the call. The body may be nil.
func (c *call) reply(status int, body any) error {
	if body == nil {
		c.w.WriteHeader(status)
	} else if err := writeJSON(c.w, status, body); err != nil {
		return &lateError{err, true}
	}
	return nil
}

func writeJSON(w http.ResponseWriter, status int, body any) error {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	return json.NewEncoder(w).Encode(body)
}

// isFalse reports whether an optional flag was turned off.
func isFalse(flag *bool) bool { return flag != nil && !*flag }

// isTrue reports whether an optional flag was turned on.
func isTrue(flag *bool) bool { return flag != nil && *flag }

package tools

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/invopop/jsonschema"
)

// parameters is the schema of a tool's arguments.
type parameters struct {
	schema *jsonschema.Schema
}

func parametersOf[Args any]() parameters {
	t := reflect.TypeFor[Args]()
	if t.Kind() != reflect.Struct {
		panic(fmt.Sprintf("tools: the arguments of a tool must be a struct, not %s", t))
	}
	// Some model clients drop references, and some APIs refuse $schema and $id.
	reflector := jsonschema.Reflector{DoNotReference: true, Anonymous: true}
	schema := reflector.ReflectFromType(t)
	schema.Version = ""
	return parameters{schema}
}

// plain returns the schema as maps and slices, the one form that every model
// client accepts.
func (p parameters) plain() (schema map[string]any) {
	data, err := json.Marshal(p.schema)
	if err == nil {
		err = json.Unmarshal(data, &schema)
	}
	if err != nil {
		panic(fmt.Sprintf("tools: a schema is not JSON: %v", err))
	}
	return schema
}

// String lists the arguments for a model that got them wrong.
func (p parameters) String() string {
	var list []string
	for name, property := range p.schema.Properties.FromOldest() {
		need := "optional"
		if slices.Contains(p.schema.Required, name) {
			need = "required"
		}
		list = append(list, fmt.Sprintf("%s (%s)", name, strings.TrimSpace(need+" "+property.Type)))
	}
	if len(list) == 0 {
		return "no arguments"
	}
	return "a JSON object with " + strings.Join(list, ", ")
}

// decode checks data and stores it in the struct that args points to. It forgives
// the slips that have one meaning: null or nothing for "none", "30" or 30.0 for 30.
func (p parameters) decode(data []byte, args any) error {
	var fields map[string]json.RawMessage
	if len(bytes.TrimSpace(data)) > 0 {
		if err := json.Unmarshal(data, &fields); err != nil {
			if _, ok := errors.AsType[*json.SyntaxError](err); ok {
				return fmt.Errorf("the arguments are not valid JSON: %w", err)
			}
			return errors.New("the arguments are not a JSON object")
		}
	}
	maps.DeleteFunc(fields, func(_ string, value json.RawMessage) bool { return string(value) == "null" })

	for _, name := range slices.Sorted(maps.Keys(fields)) {
		property, ok := p.schema.Properties.Get(name)
		if !ok {
			return fmt.Errorf("there is no argument %.60q", name)
		}
		fields[name] = coerce(fields[name], property.Type)
	}
	for _, name := range p.schema.Required {
		if _, ok := fields[name]; !ok {
			return fmt.Errorf("the argument %q is missing", name)
		}
	}

	data, err := json.Marshal(fields)
	if err == nil {
		err = json.Unmarshal(data, args)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("the argument %q cannot be the %.60s that was given", wrong.Field, wrong.Value)
	}
	return err
}

// coerce respells a number or a boolean as its schema type wants it. Anything
// else comes back unchanged.
func coerce(value json.RawMessage, schemaType string) json.RawMessage {
	text := strings.ToLower(strings.Trim(string(value), `"`))
	switch schemaType {
	case "boolean":
		if text == "true" || text == "false" {
			return json.RawMessage(text)
		}
	case "integer", "number":
		if _, err := strconv.ParseFloat(text, 64); err == nil && json.Valid([]byte(text)) {
			return json.RawMessage(strings.TrimSuffix(text, ".0"))
		}
	}
	return value
}

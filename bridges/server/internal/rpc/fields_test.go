package rpc

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	v1 "github.com/tiffin-sandbox/tiffin/bridges/proto/tiffin/v1"
	"github.com/tiffin-sandbox/tiffin/core"
)

// serverFields are the fields of core's that no client can set.
var serverFields = []string{
	"Spec.Tenant", "Spec.Ephemeral", "Spec.Secrets.Env", "Spec.Secrets.File", "Spec.Secrets.Value",
	"Spec.Mounts.SubPath", "Spec.Prepare", "Spec.StopOnClose", "ForkOptions.Ephemeral", "ForkOptions.StopOnClose", "ForkOptions.Tenant",
	"Command.Stdout", "Command.Stderr", "Command.OnStdout", "Command.OnStderr", "Command.HoldOutput",
	"Cell.Stdout", "Cell.Stderr", "Cell.OnStdout", "Cell.OnStderr", "Cell.OnResult",
	"GlobOptions.SkipIgnored", "SearchOptions.SkipIgnored", "SearchOptions.Context",
}

func TestEveryFieldHasAPathInItsRequest(t *testing.T) {
	requests := map[reflect.Type]proto.Message{
		reflect.TypeFor[core.Spec]():          &v1.CreateRequest{},
		reflect.TypeFor[core.ForkOptions]():   &v1.ForkRequest{},
		reflect.TypeFor[core.Network]():       &v1.SetNetworkRequest{},
		reflect.TypeFor[core.Command]():       &v1.ExecRequest{},
		reflect.TypeFor[core.Cell]():          &v1.RunCodeRequest{},
		reflect.TypeFor[core.ContextSpec]():   &v1.CreateContextRequest{},
		reflect.TypeFor[core.GlobOptions]():   &v1.GlobRequest{},
		reflect.TypeFor[core.SearchOptions](): &v1.SearchRequest{},
	}
	for coreType, request := range requests {
		descriptor := request.ProtoReflect().Descriptor()
		// A field with no name of its own gets its parent's path, and so shows as a repeat.
		owners := map[string]string{apiPath(coreType.Name()): coreType.Name()}
		for _, field := range fieldsOf(coreType.Name(), coreType) {
			if slices.Contains(serverFields, field) {
				continue
			}
			path := apiPath(field)
			owner, isRepeat := owners[path]
			if isRepeat {
				t.Errorf("%s has the same path as %s: add it to apiNames, or to serverFields", field, owner)
			} else if !hasPath(descriptor, path) {
				t.Errorf("%s has the path %q, which %s lacks", field, path, descriptor.Name())
			}
			owners[path] = field
		}
	}
}

// fieldsOf lists the exported fields of a struct, and those of the structs in it.
func fieldsOf(prefix string, typ reflect.Type) []string {
	if typ.Kind() == reflect.Slice || typ.Kind() == reflect.Pointer {
		typ = typ.Elem()
	}
	if typ.Kind() != reflect.Struct {
		return nil
	}
	var fields []string
	for _, field := range reflect.VisibleFields(typ) {
		if field.IsExported() {
			name := prefix + "." + field.Name
			fields = append(fields, name)
			fields = append(fields, fieldsOf(name, field.Type)...)
		}
	}
	return fields
}

// hasPath reports whether a message has a field at a path.
func hasPath(message protoreflect.MessageDescriptor, path string) bool {
	for name := range strings.SplitSeq(path, ".") {
		if message == nil {
			return false
		}
		field := message.Fields().ByName(protoreflect.Name(name))
		if field == nil {
			return false
		}
		message = field.Message()
	}
	return true
}

func TestAPIPath(t *testing.T) {
	for field, want := range map[string]string{
		"Spec.Mounts[1].Source":    "mounts[1].host_path",
		"Spec.Secrets[0].Hosts[2]": "secrets[0].hosts[2]",
		"Spec.Secrets[0].File":     "secrets[0]",
		"Spec.Network.Allow[3]":    "network.allow[3]",
		"Network.Allow[3]":         "network.allow[3]",
		"Command.Timeout":          "command.timeout",
		"Options.Home":             "",
		"":                         "",
	} {
		if got := apiPath(field); got != want {
			t.Errorf("apiPath(%q) = %q, want %q", field, got, want)
		}
	}
}

package server_test

import (
	"fmt"
	"maps"
	"net/http"
	"strings"
	"testing"

	v1 "github.com/tiffin-sandbox/tiffin/bridges/proto/tiffin/v1"
)

func TestNoAPITouchesReservedLabels(t *testing.T) {
	r, ctx := newRig(t), t.Context()
	c := r.as(firstKey)
	send := func(method, path, body string) int { return r.status(method, path, body, "X-API-Key", firstKey) }
	equal(t, "E2B's create", send("POST", "/sandboxes", `{"templateID": "base", "metadata": {"old": "1"}}`), http.StatusCreated)
	equal(t, "OpenSandbox's", send("POST", "/v1/sandboxes", `{"image": {"uri": "host"}, "metadata": {"old": "1"}}`), http.StatusAccepted)

	before := must(r.Host.List(ctx, nil))(t)
	equal(t, "sandboxes", len(before), 2)
	for i, info := range before {
		id, reserved := info.ID, info.Labels
		delete(reserved, "old")
		if len(reserved) < 2 {
			t.Fatalf("the bridge keeps no label: %v", reserved)
		}
		for key := range reserved {
			forged, object := map[string]string{key: "x"}, fmt.Sprintf(`{%q: "x"}`, key)
			wantClass(t, "SetLabels of "+key, errOf(c.SetLabels(ctx, &v1.SetLabelsRequest{SandboxId: id, Labels: forged})), "invalid")
			wantClass(t, "Create with "+key, errOf(c.Create(ctx, &v1.CreateRequest{Labels: forged})), "invalid")
			wantClass(t, "Fork with "+key, errOf(c.Fork(ctx, &v1.ForkRequest{SandboxId: id, Labels: forged})), "invalid")
			for _, request := range [][3]string{
				{"PATCH", "/v1/sandboxes/" + id + "/metadata", object},
				{"PATCH", "/v1/sandboxes/" + id + "/metadata", fmt.Sprintf(`{%q: null}`, key)},
				{"POST", "/v1/sandboxes", `{"image": {"uri": "host"}, "metadata": ` + object + `}`},
				{"POST", "/sandboxes", `{"templateID": "base", "metadata": ` + object + `}`},
			} {
				equal(t, strings.Join(request[:], " "), send(request[0], request[1], request[2]), http.StatusBadRequest)
			}
		}

		must(c.SetLabels(ctx, &v1.SetLabelsRequest{SandboxId: id, Labels: map[string]string{"set": "2"}}))(t)
		equal(t, "a patch", send("PATCH", "/v1/sandboxes/"+id+"/metadata", `{"patched": "3"}`), http.StatusOK)
		own := map[string]string{"set": "2", "patched": "3"}
		equal(t, "the client's labels", fmt.Sprint(must(c.Get(ctx, &v1.GetRequest{SandboxId: id}))(t).Sandbox.Labels), fmt.Sprint(own))
		maps.Copy(reserved, own)
		equal(t, "the operator's", fmt.Sprint(must(r.Host.List(ctx, nil))(t)[i].Labels), fmt.Sprint(reserved))
	}
}

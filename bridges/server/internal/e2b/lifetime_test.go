package e2b_test

import (
	"net/http"
	"strings"
	"testing"
	"time"
)

func (sb *sandbox) awaitPause() {
	sb.Helper()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if strings.Contains(sb.control("GET /sandboxes/"+sb.ID, "").is(http.StatusOK).body, `"state":"paused"`) {
			return
		}
	}
	sb.Fatal("the sandbox did not pause")
}

func TestAPauseWithoutMemoryKeepsTheFiles(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for name, pause := range map[string]func(*sandbox){
		"asked": func(sb *sandbox) {
			r.control("POST /sandboxes/"+sb.ID+"/pause", `{"memory": false}`).is(http.StatusNoContent)
		},
		"at the timeout": func(sb *sandbox) {
			r.control("POST /sandboxes/"+sb.ID+"/timeout", `{"timeout": 1}`).is(http.StatusNoContent)
		},
		"by a crash while paused": func(sb *sandbox) {
			r.control("POST /sandboxes/"+sb.ID+"/pause", `{}`).is(http.StatusNoContent)
			must(0, r.Host.Stop(t.Context(), sb.ID, "its host restarted"))(t)
		},
	} {
		sb := r.create(`"autoPause": true, "autoPauseMemory": false, "envVars": {"WORD": "variable"},`)
		sb.sh("echo kept >note; echo gone >/dev/shm/memory")
		pause(sb)
		sb.awaitPause()
		r.control("GET /v2/sandboxes?state=paused", "").is(http.StatusOK, sb.ID)
		sb.inner("GET /files?path=note", "").refused(http.StatusBadGateway, "it is paused")

		r.control("POST /sandboxes/"+sb.ID+"/connect", `{"timeout": 600}`).is(http.StatusCreated)
		if got := sb.sh("cat note; echo $WORD; ls /dev/shm"); got != "kept\nvariable\n" {
			t.Errorf("%s: the sandbox has %q", name, got)
		}
		r.control("POST /sandboxes/"+sb.ID+"/pause", `{"memory": false}`).is(http.StatusNoContent)
		r.control("DELETE /sandboxes/"+sb.ID, "").is(http.StatusNoContent)
	}
}

func TestASandboxThatStopsWithinItsTimeoutWakes(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	sb := r.create("")
	sb.sh("echo kept >note")
	must(0, r.Host.Stop(t.Context(), sb.ID, "its host restarted"))(t)
	sb.inner("GET /files?path=note", "").is(http.StatusOK, "kept")
}

package server

import (
	"net/http"
	"sync"
	"time"
)

// A handlerGroup is a handler that can wait for its calls to return. An http.Server forgets
// a call once its connection has closed.
type handlerGroup struct {
	http.Handler
	running sync.RWMutex // held for reading by each call
}

func (g *handlerGroup) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	g.running.RLock()
	defer g.running.RUnlock()
	g.Handler.ServeHTTP(w, r)
}

// wait returns once the calls that have begun have returned, or after a timeout.
func (g *handlerGroup) wait(timeout time.Duration) {
	returned := make(chan struct{})
	go func() {
		g.running.Lock()
		defer g.running.Unlock()
		close(returned)
	}()
	select {
	case <-returned:
	case <-time.After(timeout):
	}
}

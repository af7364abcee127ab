package tunny

import (
	"sync"
	"sync/atomic"
)

// retrySole is how many jobs a worker runs between two bids to be the sole hint.
// Each bid that fails costs every CPU two cache misses.
const retrySole = 1 << 12

// hints point a call to the offer that its CPU used last. That is in its cache, and
// claiming it where it stands on reqChan writes nothing that other CPUs write.
type hints[In, Out any] struct {
	sole   atomic.Pointer[workRequest[In, Out]] // quicker than perCPU, while every call finds it free
	perCPU *sync.Pool
}

// claim returns the hinted workRequest if its offer stands, or else nil.
func (h *hints[In, Out]) claim() *workRequest[In, Out] {
	if req := h.sole.Load(); req != nil {
		if req.worker.claim(assigned) {
			return req
		}
		h.sole.Store(nil)
	}
	if req, ok := h.perCPU.Get().(*workRequest[In, Out]); ok && req.worker.claim(assigned) {
		return req
	}
	return nil
}

// leave is called by whoever holds a worker that has just run a call on this CPU.
func (h *hints[In, Out]) leave(w *workerWrapper[In, Out]) {
	switch req := &w.request; {
	case h.sole.Load() == req:
	case w.jobsRun%retrySole == 1:
		h.sole.Store(req)
	default:
		h.perCPU.Put(req)
	}
}

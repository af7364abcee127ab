package backlog

import "time"

// An Ending is the story of one job, in moments since the epoch.
type Ending struct {
	Arrived, Started, Ended time.Duration
	// Left is when the caller went, or Never if it stayed for the result. A job
	// that returned because its context ended counts as left.
	Left     time.Duration
	Deadline time.Duration // Never if unknown
	Lost     time.Duration // further worker time, such as rebuilding a worker that was cut short
}

// wasted reports whether the caller left mid-run, having spent most of its time waiting.
func (e Ending) wasted() bool {
	return e.Left != Never && e.Started-e.Arrived > e.Left-e.Started
}

type overload struct {
	cutoff, patience, lastWaste time.Duration
}

func (o *overload) learn(e Ending) {
	if !e.wasted() {
		o.cutoff += o.cutoff / 3000
		return
	}
	o.patience, o.lastWaste = e.Left-e.Arrived, e.Ended
	o.cutoff = min(o.cutoff, o.patience)
	o.cutoff -= o.cutoff / 16
	if e.Lost > 0 {
		o.cutoff -= o.cutoff / 4
	}
}

func (o *overload) tooLate(age time.Duration) bool   { return age > o.cutoff }
func (o *overload) outwaited(age time.Duration) bool { return age > 3*o.patience }
func (o *overload) faded(now time.Duration) bool {
	return o.cutoff > 2*o.patience || now-o.lastWaste > 100*o.patience
}

package microbatch

import "slices"

// checkAndCopy turns what a job returned into one of three things: a result for
// each item, those with a bare Errors, or an error for all. It runs on the worker,
// which may reuse its slices as soon as the job is over.
func (t *batch[In, Out]) checkAndCopy(items int, outs []Out, err error) ([]Out, error) {
	errs, singly := itemErrors(err)
	switch {
	case err != nil && !singly:
		return nil, err
	case singly && len(errs) != items:
		return nil, &lengthError{"Errors", len(errs), items, err}
	case len(outs) != items:
		if err == nil {
			t.drop(slices.Clone(outs))
		}
		return nil, &lengthError{"results", len(outs), items, err}
	case !slices.ContainsFunc(errs, func(err error) bool { return err != nil }):
		return slices.Clone(outs), nil
	}
	if t.discard != nil {
		t.keepPartial(outs, errs)
	}
	return slices.Clone(outs), slices.Clone(errs)
}

// keepPartial sees that the results that succeeded are discarded if the pool gives
// the batch up. The pool itself does that only for a job that returned no error.
func (t *batch[In, Out]) keepPartial(outs []Out, errs Errors) {
	var succeeded []Out
	for i, err := range errs {
		if err == nil {
			succeeded = append(succeeded, outs[i])
		}
	}
	t.batcher.mu.Lock()
	givenUp := t.ended
	if !givenUp {
		t.partial = succeeded
	}
	t.batcher.mu.Unlock()
	if givenUp {
		t.drop(succeeded)
	}
}

// answer hands out what the pool's Process returned.
func (t *batch[In, Out]) answer(outs []Out, err error) {
	errs, _ := err.(Errors) //nolint:errorlint // checkAndCopy has unwrapped it
	var unreceived []Out
	if outs == nil {
		unreceived = t.partial
	}
	for i, c := range t.calls {
		switch {
		case outs == nil:
			c.err = err
		case errs == nil:
			c.out = outs[i]
		default:
			c.out, c.err = outs[i], errs[i]
		}
		if !c.left {
			c.answered <- struct{}{}
		} else if c.err == nil && t.discard != nil {
			unreceived = append(unreceived, c.out)
		}
	}
	t.preview, t.calls, t.lone[0], t.partial = nil, nil, nil, nil // a job that keeps its context keeps the batch
	t.drop(unreceived)
}

func (t *batch[In, Out]) drop(outs []Out) {
	if t.discard != nil && len(outs) > 0 {
		t.discard(outs)
	}
}

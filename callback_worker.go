package tunny

import "context"

// callbackWorker runs its payload.
type callbackWorker struct{}

func (callbackWorker) Process(_ context.Context, payload any) (any, error) {
	f, ok := payload.(func())
	if !ok {
		return ErrJobNotFunc, nil
	}
	f()
	return nil, nil
}

// NewCallback returns a classic pool whose payloads are of type func(), and
// which runs at most n of them at once. It panics if n is negative.
//
// Any other payload gives the result [ErrJobNotFunc]. Go and Group, which have
// no results, make that the job's error.
func NewCallback(n int, opts ...Option) *Pool {
	return &Pool{newPool(n, recipe[any, any]{
		shared:  callbackWorker{},
		classic: true,
		errorIn: func(result any) error {
			err, _ := result.(error)
			return err
		},
	}, opts).start()}
}

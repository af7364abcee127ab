package tunny

import "context"

// callbackWorker runs its payload.
func callbackWorker(_ context.Context, payload any) (any, error) {
	f, ok := payload.(func())
	if !ok {
		return nil, ErrJobNotFunc
	}
	f()
	return nil, nil
}

// NewCallback returns a classic pool whose payloads are of type func(), and
// which runs at most n of them at once. It panics if n is negative.
//
// Any other payload fails with [ErrJobNotFunc]. The three classic calls give that
// as their result, as tunny's do.
func NewCallback(n int, opts ...Option) *Pool {
	return &Pool{newFuncPool(n, callbackWorker, true, opts)}
}

// classicResult turns ErrJobNotFunc, which no other classic job can fail with, into a result.
func classicResult(result any, err error) (any, error) {
	if err == ErrJobNotFunc { //nolint:errorlint // the pool's own, unwrapped
		return ErrJobNotFunc, nil
	}
	return result, err
}

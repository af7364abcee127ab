package oteltunny_test

import (
	"context"
	"fmt"
	"io/fs"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"

	"github.com/tunny/tunny"
)

// errorTypes lists the error.type of each span, and checks that just those have the status Error.
func (tr traced) errorTypes(t *testing.T) (types []string) {
	for _, span := range tr.recorder.Ended() {
		attributes := attribute.NewSet(span.Attributes()...)
		value, ok := attributes.Value("error.type")
		assert.Equal(t, ok, span.Status().Code == codes.Error)
		if ok {
			types = append(types, value.AsString())
		}
	}
	return types
}

type quotaError struct{ error }

func (quotaError) ErrorType() string { return "quota" }

func TestAnErrorsSpanNamesItsType(t *testing.T) {
	for want, job := range map[string]task{
		"*tunny.PanicError":    {panics: true},
		"*fs.PathError":        {err: fmt.Errorf("reading: %w", &fs.PathError{Err: fs.ErrNotExist})},
		"quota":                {err: quotaError{errBad}},
		"tunny.ErrOverloaded":  {err: fmt.Errorf("inner: %w", tunny.ErrOverloaded)},
		"tunny.ErrJobTimedOut": {nap: time.Hour},
		"context.Canceled":     {err: context.Canceled}, // of something else, since its caller still waits
	} {
		synctest.Test(t, func(t *testing.T) {
			pool := newTraced(t, 1, tunny.WithJobTimeout(time.Second))
			ctx, _ := startRequest(pool.provider)
			_, _ = pool.Process(ctx, job)
			pool.Close()
			assert.Equal(t, []string{want}, pool.errorTypes(t))
		})
	}
}

func TestJobsThatTheirCallerCancelsAreNotErrors(t *testing.T) {
	tasks := append([]task{{nap: time.Second}}, slices.Repeat([]task{{nap: time.Minute}}, 30)...)
	for name, leave := range map[string]func(context.Context, *taskPool){
		"a break from a Stream": func(ctx context.Context, pool *taskPool) {
			for _, err := range pool.Stream(ctx, slices.Values(tasks)) {
				assert.NoError(t, err)
				break
			}
		},
		"a cancel with a cause": func(ctx context.Context, pool *taskPool) {
			ctx, cancel := context.WithCancelCause(ctx)
			time.AfterFunc(2*time.Second, func() { cancel(errBad) })
			_, _ = pool.Map(ctx, tasks)
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				pool := newTraced(t, 4)
				ctx, _ := startRequest(pool.provider)
				leave(ctx, pool.taskPool)
				pool.Close()
				require.Positive(t, pool.Stats().Cancelled)
				assert.Empty(t, pool.errorTypes(t))
			})
		})
	}
}

func TestOnlyTheJobThatFailedAMapIsAnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newTraced(t, 4)
		ctx, _ := startRequest(pool.provider)
		_, _ = pool.Map(ctx, append([]task{{nap: time.Second, err: quotaError{errBad}}}, slices.Repeat([]task{{nap: time.Minute}}, 30)...))
		pool.Close()
		assert.Equal(t, []string{"quota"}, pool.errorTypes(t))
	})
}

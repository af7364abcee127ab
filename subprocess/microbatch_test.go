//go:build linux

package subprocess_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tunny/tunny/microbatch"
	"github.com/tunny/tunny/subprocess"
)

// batches fails the items "bad". The first item says how the errors are returned.
var batches = subprocess.Func("batches", func(_ context.Context, items []string) ([]string, error) {
	errs := make(microbatch.Errors, len(items))
	for i, item := range items {
		if item == "bad" {
			errs[i] = errDeclared
		}
	}
	switch items[0] {
	case "wrapped":
		return items, fmt.Errorf("wrapped: %w", errs)
	case "joined":
		return items, errors.Join(errs, errUndeclared)
	}
	return items, errs
}, subprocess.WithErrors(errDeclared))

func TestBatchKeepsTheErrorOfEachItem(t *testing.T) {
	_, err := open(t, batches, 1).Process(t.Context(), []string{"good", "bad", "good"})
	var errs microbatch.Errors
	require.ErrorAs(t, err, &errs)
	assert.Equal(t, microbatch.Errors{nil, errDeclared, nil}, errs)
}

func TestBatcherGivesEachCallerItsOwnOutcome(t *testing.T) {
	batcher := microbatch.New(open(t, batches, 1), 4)
	assert.NoError(t, errorOf(batcher.Process(t.Context(), "good")))
	assert.NoError(t, errorOf(batcher.Process(t.Context(), "wrapped")))
	assert.Equal(t, errDeclared, errorOf(batcher.Process(t.Context(), "bad")))
	assert.ErrorContains(t, errorOf(batcher.Process(t.Context(), "joined")), "undeclared")
}

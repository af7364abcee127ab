package microbatch_test

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/microbatch"
)

func Example() {
	capitals := map[string]string{"Kenya": "Nairobi", "Peru": "Lima"}

	// The job stands for one query that looks up many keys.
	pool := tunny.NewFuncOf(2, func(_ context.Context, countries []string) ([]string, error) {
		cities, errs := make([]string, len(countries)), make(microbatch.Errors, len(countries))
		for i, country := range countries {
			if cities[i] = capitals[country]; cities[i] == "" {
				errs[i] = errors.New("no such country")
			}
		}
		return cities, errs
	})
	defer pool.Close()
	batcher := microbatch.New(pool, 64)

	// Each caller has one key, and gets one answer.
	var callers sync.WaitGroup
	for _, country := range []string{"Kenya", "Atlantis", "Peru"} {
		callers.Go(func() {
			if city, err := batcher.Process(context.Background(), country); err != nil {
				fmt.Println(country, "-", err)
			} else {
				fmt.Println(country, "-", city)
			}
		})
	}
	callers.Wait()
	// Unordered output:
	// Kenya - Nairobi
	// Atlantis - no such country
	// Peru - Lima
}

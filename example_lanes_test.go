package tunny_test

import (
	"context"
	"fmt"

	"github.com/tunny/tunny"
)

// Accounts are updated side by side, but each sees its own entries one at a time
// and in order, so a balance needs no lock.
func ExampleWithLanes() {
	type entry struct {
		account string
		amount  int
	}
	balances := map[string]*int{"rent": new(0), "savings": new(0)}

	pool := tunny.NewFuncOf(8, func(_ context.Context, e entry) (string, error) {
		*balances[e.account] += e.amount
		return fmt.Sprint(e.account, " ", *balances[e.account]), nil
	}, tunny.WithLanes(func(_ context.Context, e entry) tunny.Lane {
		return tunny.Lane{Key: e.account, Limit: 1}
	}))
	defer pool.Close()

	lines, err := pool.Map(context.Background(), []entry{{"rent", 900}, {"savings", 50}, {"rent", -850}, {"savings", 25}})
	fmt.Printf("%q %v\n", lines, err)
	// Output: ["rent 900" "savings 50" "rent 50" "savings 75"] <nil>
}

func ExampleWithLanes_priority() {
	priorities := map[string]int{"newsletter": -1, "password reset": 1}
	pool := tunny.NewFuncOf(0, func(_ context.Context, mail string) (int, error) {
		return fmt.Println("sent:", mail)
	}, tunny.WithLanes(func(_ context.Context, mail string) tunny.Lane {
		return tunny.Lane{Priority: priorities[mail]}
	}))
	defer pool.Close()

	for _, mail := range []string{"newsletter", "receipt", "password reset"} {
		if err := pool.Go(context.Background(), mail); err != nil {
			fmt.Println(err)
		}
	}
	pool.SetSize(1) // until now, all three waited
	// Output:
	// sent: password reset
	// sent: receipt
	// sent: newsletter
}

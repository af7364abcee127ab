//go:build linux

package subprocess_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/subprocess"
)

var shout = subprocess.Func("shout", func(_ context.Context, word string) (string, error) {
	switch word {
	case "hang":
		time.Sleep(time.Hour)
	case "die":
		os.Exit(3)
	}
	return strings.ToUpper(word), nil
})

func ExampleFunc() {
	// subprocess.Main has been called, first thing in main.
	pool, err := shout.NewPool(1)
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()

	ctx, cancel := context.WithTimeout(context.Background(), 50*time.Millisecond)
	defer cancel()
	_, err = pool.Process(ctx, "hang")
	fmt.Println(err)

	_, err = pool.Process(context.Background(), "die")
	crash, _ := errors.AsType[*subprocess.CrashError](err)
	fmt.Println(crash.State, errors.Is(err, tunny.ErrWorkerBroken))

	fmt.Println(pool.Process(context.Background(), "still here"))
	// Output:
	// context deadline exceeded
	// exit status 3 true
	// STILL HERE <nil>
}

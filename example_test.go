package tunny_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/tunny/tunny"
)

func square(_ context.Context, n int) (int, error) { return n * n, nil }

func parse(_ context.Context, text string) (int, error) { return strconv.Atoi(text) }

func ExampleNewFuncOf() {
	pool := tunny.NewFuncOf(4, func(_ context.Context, word string) (int, error) {
		return len(word), nil
	})
	defer pool.Close()

	fmt.Println(pool.Process(context.Background(), "tunny"))
	// Output: 5 <nil>
}

// A compressor is costly to make, so each worker keeps one.
type compressor struct{ gzip *gzip.Writer }

func (c *compressor) Process(_ context.Context, data []byte) ([]byte, error) {
	var out bytes.Buffer
	c.gzip.Reset(&out)
	_, err := c.gzip.Write(data)
	err = errors.Join(err, c.gzip.Close())
	return out.Bytes(), err
}

func ExampleNewOf() {
	pool, err := tunny.NewOf(4, func(context.Context) (*compressor, error) {
		w, err := gzip.NewWriterLevel(nil, gzip.BestCompression)
		return &compressor{w}, err
	})
	if err != nil {
		panic(err)
	}
	defer pool.Close()

	packed, err := pool.Process(context.Background(), make([]byte, 10_000))
	fmt.Println(len(packed) < 100, err)
	// Output: true <nil>
}

func ExamplePoolOf_Process() {
	pool := tunny.NewFuncOf(1, func(ctx context.Context, _ string) (string, error) {
		<-ctx.Done() // a job that takes too long
		return "", ctx.Err()
	})
	defer pool.Close()

	ctx, cancel := context.WithTimeout(context.Background(), time.Millisecond)
	defer cancel()
	_, err := pool.Process(ctx, "report")
	fmt.Println(err)
	// Output: context deadline exceeded
}

func ExamplePoolOf_Submit() {
	pool := tunny.NewFuncOf(2, square)
	defer pool.Close()

	future, err := pool.Submit(context.Background(), 7)
	if err != nil {
		panic(err)
	}
	fmt.Println(future.Wait(context.Background()))
	// Output: 49 <nil>
}

func ExamplePoolOf_TrySubmit() {
	pool := tunny.NewFuncOf(0, square, tunny.WithQueueSize(1)) // no workers, so the queue fills
	defer pool.Close()

	for n := range 2 {
		_, err := pool.TrySubmit(context.Background(), n)
		fmt.Println(err)
	}
	// Output:
	// <nil>
	// the pool is overloaded
}

func ExamplePoolOf_Go() {
	pool := tunny.NewFuncOf(2, parse, tunny.WithErrorHandler(func(err error) {
		if failed, ok := errors.AsType[*tunny.JobError](err); ok {
			fmt.Println("could not parse", failed.Input)
		}
	}))
	defer pool.Close() // which waits for the jobs

	for _, text := range []string{"1", "two", "3"} {
		if err := pool.Go(context.Background(), text); err != nil {
			panic(err)
		}
	}
	// Output: could not parse two
}

func ExamplePoolOf_Group() {
	pool := tunny.NewFuncOf(2, parse)
	defer pool.Close()

	group := pool.Group(context.Background())
	for _, text := range []string{"1", "two", "3"} {
		if group.Go(text) != nil {
			break
		}
	}
	fmt.Println(group.Wait())
	// Output: job failed: strconv.Atoi: parsing "two": invalid syntax
}

func ExamplePoolOf_Map() {
	pool := tunny.NewFuncOf(4, square)
	defer pool.Close()

	fmt.Println(pool.Map(context.Background(), []int{1, 2, 3, 4}))
	// Output: [1 4 9 16] <nil>
}

func ExamplePoolOf_Stream() {
	pool := tunny.NewFuncOf(4, parse)
	defer pool.Close()

	for n, err := range pool.Stream(context.Background(), strings.FieldsSeq("1 two 3")) {
		fmt.Println(n, err)
	}
	// Output:
	// 1 <nil>
	// 0 job failed: strconv.Atoi: parsing "two": invalid syntax
	// 3 <nil>
}

func ExamplePoolOf_SetSize() {
	pool := tunny.NewFuncOf(2, square)
	defer pool.Close()

	pool.SetSize(8)
	fmt.Println(pool.GetSize())
	// Output: 8
}

func ExamplePoolOf_Shutdown() {
	pool := tunny.NewFuncOf(1, func(ctx context.Context, _ string) (string, error) {
		<-ctx.Done()
		return "half a report", nil
	})
	future, err := pool.Submit(context.Background(), "report")
	if err != nil {
		panic(err)
	}

	ctx, cancel := context.WithTimeout(context.Background(), time.Millisecond)
	defer cancel()
	fmt.Println(pool.Shutdown(ctx))
	_, err = future.Wait(context.Background())
	fmt.Println(err)
	// Output:
	// context deadline exceeded
	// the pool is not running
}

func ExamplePoolOf_Stats() {
	pool := tunny.NewFuncOf(2, parse)
	defer pool.Close()

	for _, text := range []string{"1", "two", "3"} {
		_, _ = pool.Process(context.Background(), text)
	}
	stats := pool.Stats()
	fmt.Println(stats.Succeeded, "succeeded,", stats.Failed, "failed")
	// Output: 2 succeeded, 1 failed
}

func ExampleWithObserver() {
	pool := tunny.NewFuncOf(2, parse, tunny.WithObserver(func(_ context.Context, job tunny.JobInfo) {
		fmt.Println(job.Outcome)
	}))
	defer pool.Close()

	_, _ = pool.Process(context.Background(), "two")
	// Output: failed
}

func ExampleNewFunc() {
	pool := tunny.NewFunc(4, func(payload any) any { return strings.ToUpper(payload.(string)) })
	defer pool.Close()

	fmt.Println(pool.Process("tunny"))
	// Output: TUNNY
}

// A counter numbers the jobs that it runs.
type counter struct{ jobs int }

func (c *counter) Process(payload any) any {
	c.jobs++
	return fmt.Sprint(c.jobs, ": ", payload)
}
func (c *counter) BlockUntilReady() {}
func (c *counter) Interrupt()       {}
func (c *counter) Terminate()       { fmt.Println("terminated after", c.jobs) }

func ExampleNew() {
	pool := tunny.New(1, func() tunny.Worker { return new(counter) })
	defer pool.Close()

	fmt.Println(pool.Process("first"))
	fmt.Println(pool.Process("second"))
	// Output:
	// 1: first
	// 2: second
	// terminated after 2
}

func ExampleNewCallback() {
	pool := tunny.NewCallback(2)
	defer pool.Close()

	pool.Process(func() { fmt.Println("on a worker") })
	// Output: on a worker
}

func ExamplePool_ProcessTimed() {
	release := make(chan struct{})
	pool := tunny.NewCallback(1)
	defer pool.Close()
	defer close(release)

	_, err := pool.ProcessTimed(func() { <-release }, time.Millisecond)
	fmt.Println(err)
	// Output: job request timed out
}

func ExamplePool_ProcessCtx() {
	pool := tunny.NewCallback(1)
	defer pool.Close()

	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	_, err := pool.ProcessCtx(ctx, func() { fmt.Println("never runs") })
	fmt.Println(err)
	// Output: context canceled
}

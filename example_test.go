package tunny_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing/fstest"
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

// Wait also waits for the jobs that the group's jobs add. With Go and then Close,
// the closed pool would refuse them.
func ExamplePoolOf_Group_crawl() {
	var visited atomic.Int64
	var group *tunny.Group[int]
	pool := tunny.NewFuncOf(2, func(_ context.Context, depth int) (struct{}, error) {
		visited.Add(1)
		if depth == 5 {
			return struct{}{}, nil
		}
		return struct{}{}, errors.Join(group.Go(depth+1), group.Go(depth+1))
	})
	defer pool.Close()

	group = pool.Group(context.Background())
	_ = group.Go(0) // Wait has any error from Go
	err := group.Wait()
	fmt.Println(visited.Load(), err)
	// Output: 63 <nil>
}

func ExamplePoolOf_Map() {
	pool := tunny.NewFuncOf(4, square)
	defer pool.Close()

	fmt.Println(pool.Map(context.Background(), []int{1, 2, 3, 4}))
	// Output: [1 4 9 16] <nil>
}

// A job may wait for its own pool if it passes on its context. It lends its place
// to the jobs that it waits for, so even one worker is enough.
func ExamplePoolOf_Map_nested() {
	var pool *tunny.PoolOf[[]int, int]
	pool = tunny.NewFuncOf(1, func(ctx context.Context, numbers []int) (int, error) {
		if len(numbers) == 1 {
			return numbers[0], nil
		}
		half := len(numbers) / 2
		sums, err := pool.Map(ctx, [][]int{numbers[:half], numbers[half:]})
		if err != nil {
			return 0, err
		}
		return sums[0] + sums[1], nil
	})
	defer pool.Close()

	fmt.Println(pool.Process(context.Background(), []int{1, 2, 3, 4, 5, 6, 7, 8}))
	// Output: 36 <nil>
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

func ExamplePoolOf_Stream2() {
	parser, squarer := tunny.NewFuncOf(2, parse), tunny.NewFuncOf(2, square)
	defer parser.Close()
	defer squarer.Close()

	ctx := context.Background()
	for n, err := range squarer.Stream2(ctx, parser.Stream(ctx, strings.FieldsSeq("2 three 4"))) {
		fmt.Println(n, err)
	}
	// Output:
	// 4 <nil>
	// 0 job failed: strconv.Atoi: parsing "three": invalid syntax
	// 16 <nil>
}

func ExampleWithReadAhead() {
	var rendered atomic.Int64
	pool := tunny.NewFuncOf(4, func(context.Context, int) ([]byte, error) {
		rendered.Add(1)
		return make([]byte, 1<<20), nil // too large to hold many of
	}, tunny.WithReadAhead(2))
	defer pool.Close()

	var shown, mostAhead int64
	for _, err := range pool.Stream(context.Background(), slices.Values(make([]int, 20))) {
		if err != nil {
			panic(err)
		}
		shown++
		mostAhead = max(mostAhead, rendered.Load()-shown)
	}
	fmt.Println(shown, "frames; never more than 2 ahead:", mostAhead <= 2)
	// Output: 20 frames; never more than 2 ahead: true
}

func ExampleNewTasks() {
	pool := tunny.NewTasks(2)
	defer pool.Close()

	group := pool.Group(context.Background())
	_ = group.Go(func(ctx context.Context) error { // Wait has any error from Go
		<-ctx.Done() // the other task's failure ends this one
		return ctx.Err()
	})
	_ = group.Go(func(context.Context) error { return errors.New("no such user") })
	fmt.Println(group.Wait())
	// Output: job failed: no such user
}

// A greeter keeps the greeting that it was built with.
type greeter string

func (g greeter) Process(_ context.Context, name string) (string, error) {
	return string(g) + ", " + name, nil
}

func ExamplePoolOf_Renew() {
	var setting atomic.Value
	setting.Store("hello")
	pool, err := tunny.NewOf(4, func(context.Context) (greeter, error) {
		greeting := setting.Load().(string)
		if greeting == "" {
			return "", errors.New("no greeting is set")
		}
		return greeter(greeting), nil
	}, tunny.WithErrorHandler(func(error) {})) // or a failed constructor is logged too
	if err != nil {
		panic(err)
	}
	defer pool.Close()

	ctx := context.Background()
	for _, greeting := range []string{"", "ahoy"} {
		setting.Store(greeting)
		if err := pool.Renew(ctx); err != nil {
			fmt.Println("keeping the old workers:", err)
		}
		fmt.Println(pool.Process(ctx, "world"))
	}
	// Output:
	// keeping the old workers: no greeting is set
	// hello, world <nil>
	// ahoy, world <nil>
}

// A session is a numbered connection to a server.
type session struct{ number int64 }

func (s *session) Process(ctx context.Context, query string) (string, error) {
	if query == "slow" {
		<-ctx.Done()
		return "", ctx.Err()
	}
	return fmt.Sprint("session ", s.number), nil
}

func ExampleRetire() {
	var opened atomic.Int64
	var onDisconnect atomic.Value // stands for a client library's callback
	pool, err := tunny.NewOf(1, func(ctx context.Context) (*session, error) {
		onDisconnect.Store(func() { tunny.Retire(ctx) })
		return &session{opened.Add(1)}, nil
	})
	if err != nil {
		panic(err)
	}
	defer pool.Close()

	fmt.Println(pool.Process(context.Background(), "ping"))
	onDisconnect.Load().(func())() // the server hangs up between jobs
	fmt.Println(pool.Process(context.Background(), "ping"))
	// Output:
	// session 1 <nil>
	// session 2 <nil>
}

func ExampleWithReuseAfterCancel() {
	var opened atomic.Int64
	pool, err := tunny.NewOf(1, func(context.Context) (*session, error) {
		return &session{opened.Add(1)}, nil
	}, tunny.WithReuseAfterCancel())
	if err != nil {
		panic(err)
	}
	defer pool.Close()

	ctx, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
	defer cancel()
	_, err = pool.Process(ctx, "slow")
	fmt.Println(err)
	fmt.Println(pool.Process(context.Background(), "ping")) // without the option, session 2
	// Output:
	// context deadline exceeded
	// session 1 <nil>
}

func ExampleWithStallTimeout() {
	never, reports := make(chan struct{}), make(chan error, 1)
	ctx, giveUp := context.WithCancel(context.Background())
	defer giveUp()
	pool := tunny.NewFuncOf(1, func(_ context.Context, host string) (string, error) {
		if host == "black hole" {
			giveUp() // stands for a timeout, or a caller that hangs up
			<-never  // a call that ignores its context
		}
		return "up", nil
	}, tunny.WithStallTimeout(10*time.Millisecond), tunny.WithErrorHandler(func(err error) { reports <- err }))
	defer close(never)
	defer pool.Close() // which does not wait for a worker that was written off

	_, err := pool.Process(ctx, "black hole")
	fmt.Println(err)
	if report, ok := errors.AsType[*tunny.JobError](<-reports); ok && errors.Is(report, tunny.ErrStalled) {
		fmt.Println("stalled on", report.Input)
	}
	fmt.Println(pool.Process(context.Background(), "next door"))
	fmt.Println(pool.Stats().Abandoned, "still running")
	// Output:
	// context canceled
	// stalled on black hole
	// up <nil>
	// 1 still running
}

func ExampleWithDiscard() {
	pool := tunny.NewFuncOf(1, func(_ context.Context, name string) (fs.File, error) {
		return fstest.MapFS{"notes.txt": {}}.Open(name)
	}, tunny.WithDiscard(func(file fs.File) { fmt.Println("closing a file that nobody will get:", file.Close()) }))
	defer pool.Close()

	fmt.Println(pool.Map(context.Background(), []string{"notes.txt", "missing.txt"}))
	// Output:
	// closing a file that nobody will get: <nil>
	// [] job failed: open missing.txt: file does not exist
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

// While both tenants have work waiting, one gets about three times the other's worker time.
func ExampleLane_weight() {
	weights := map[string]int{"paying": 3, "free": 1}
	used := map[string]time.Duration{} // there is one worker, so it needs no lock
	pool := tunny.NewFuncOf(1, func(_ context.Context, tenant string) (struct{}, error) {
		if tenant == "free" && used["paying"] > 300*time.Millisecond {
			return struct{}{}, errors.New("enough to compare")
		}
		began := time.Now()
		time.Sleep(time.Millisecond)
		used[tenant] += time.Since(began)
		return struct{}{}, nil
	}, tunny.WithLanes(func(_ context.Context, tenant string) tunny.Lane {
		return tunny.Lane{Key: tenant, Weight: weights[tenant]}
	}))
	defer pool.Close()

	_, _ = pool.Map(context.Background(), slices.Repeat([]string{"paying", "free"}, 1000))
	fmt.Println("paying had over twice the time:", used["paying"] > 2*used["free"])
	// Output: paying had over twice the time: true
}

func ExampleWithBudget() {
	const mib = 1 << 20
	var inUse atomic.Int64
	pool := tunny.NewFuncOf(8, func(_ context.Context, size int64) (fitted bool, err error) {
		defer inUse.Add(-size)
		return inUse.Add(size) <= 256*mib, nil
	}, tunny.WithBudget(256*mib, func(size int64) int64 { return size }))
	defer pool.Close()

	ctx := context.Background()
	fmt.Println(pool.Map(ctx, []int64{200 * mib, 100 * mib, 1 * mib, 200 * mib}))
	_, err := pool.Process(ctx, 300*mib)
	fmt.Println(err)
	// Output:
	// [true true true true] <nil>
	// the job is too large
}

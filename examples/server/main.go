// Server hashes passwords over HTTP, on a pool the size of GOMAXPROCS:
//
//	curl -d 'correct horse' -H 'X-Tenant: acme' 'http://127.0.0.1:8080/hash?kib=65536'
//	curl http://127.0.0.1:8080/jobs
//
// kib is the memory that a hash takes. Running jobs, which /jobs lists, share 256 MiB.
//
// Tenants share the workers by weight, and a request with "X-Priority: background"
// waits for all others. When a tenant sends more than can be answered in time, the
// excess gets 503 and Retry-After. On SIGTERM or Ctrl-C the server finishes the
// requests under way.
//
// With -flood it floods itself, and prints a quiet tenant's latency.
package main

import (
	"cmp"
	"context"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tunny/tunny"
)

const (
	iterations  = 600_000
	budget      = 256 << 20
	maxPassword = 1 << 10
	deadline    = 2 * time.Second
)

// A client may lower its priority, but not raise it over other tenants'.
var priorities = map[string]int{"": 0, "background": -1}

// Other tenants have a weight of 1.
var weights = map[string]int{"acme": 3}

type request struct {
	password, tenant string
	priority         int
	memory           int64 // bytes
}

type hashPool = tunny.PoolOf[request, string]

// newPool lets a tenant hold all the workers but one, so that another's request
// finds one free even when the first has filled the pool with abandoned jobs.
func newPool(size int, hash func(context.Context, request) (string, error)) *hashPool {
	return tunny.NewFuncOf(size, hash, tunny.WithShedding(), tunny.WithMaxWaiting(1000),
		tunny.WithBudget(budget, func(r request) int64 { return r.memory }),
		tunny.WithLanes(func(_ context.Context, r request) tunny.Lane {
			return tunny.Lane{Key: r.tenant, Priority: r.priority, Limit: max(1, size-1), Weight: weights[r.tenant]}
		}))
}

func hasher(iterations int) func(context.Context, request) (string, error) {
	return func(_ context.Context, r request) (string, error) {
		salt := rand.Text()
		// This stands in for a memory-hard function, such as Argon2.
		block := make([]byte, r.memory)
		for i := range block {
			block[i] = salt[i%len(salt)]
		}
		stretched := sha256.Sum256(append(block[:max(0, len(block)-len(salt))], salt...))
		key, err := pbkdf2.Key(sha256.New, r.password, stretched[:], iterations, sha256.Size)
		return fmt.Sprintf("pbkdf2-sha256$%d$%s$%x", iterations, salt, key), err
	}
}

func handler(pool *hashPool, deadline time.Duration) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		password, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxPassword))
		if _, tooLong := errors.AsType[*http.MaxBytesError](err); tooLong {
			http.Error(w, fmt.Sprintf("the password is longer than %d bytes", maxPassword), http.StatusRequestEntityTooLarge)
			return
		}
		if err != nil || len(password) == 0 {
			http.Error(w, "send the password as the request's body", http.StatusBadRequest)
			return
		}
		priority, known := priorities[r.Header.Get("X-Priority")]
		if !known {
			http.Error(w, `X-Priority must be "background", or left out`, http.StatusBadRequest)
			return
		}
		kib, err := strconv.ParseUint(cmp.Or(r.URL.Query().Get("kib"), "64"), 10, 32)
		if err != nil {
			http.Error(w, "kib must be a whole number of KiB, under 2^32", http.StatusBadRequest)
			return
		}
		tenant := r.Header.Get("X-Tenant") // a real service takes it from the caller's credentials

		ctx, cancel := context.WithTimeout(r.Context(), deadline)
		defer cancel()
		hash, err := pool.Process(ctx, request{string(password), tenant, priority, int64(kib) << 10})
		switch {
		case err == nil:
			fmt.Fprintln(w, hash)
		case errors.Is(err, tunny.ErrTooLarge):
			http.Error(w, fmt.Sprintf("kib is over %d", budget>>10), http.StatusRequestEntityTooLarge)
		case errors.Is(err, tunny.ErrOverloaded), errors.Is(err, tunny.ErrPoolNotRunning), ctx.Err() != nil:
			w.Header().Set("Retry-After", "1")
			http.Error(w, "too busy", http.StatusServiceUnavailable)
		default:
			log.Print(err)
			http.Error(w, "could not hash the password", http.StatusInternalServerError)
		}
	}
}

// serve answers on listener until ctx ends, and then stops gracefully.
func serve(ctx context.Context, listener net.Listener, pool *hashPool, jobs *jobList) error {
	mux := http.NewServeMux()
	mux.Handle("POST /hash", handler(pool, deadline))
	mux.Handle("GET /jobs", jobs)
	server := &http.Server{Handler: mux, ReadTimeout: deadline, IdleTimeout: time.Minute}

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	group.Go(func() error {
		<-ctx.Done()
		grace, cancel := context.WithTimeout(context.Background(), 5*deadline)
		defer cancel()
		return errors.Join(server.Shutdown(grace), pool.Shutdown(grace)) // the handlers first: they need the pool
	})
	return group.Wait()
}

func run(port int, flood bool) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", port))
	if err != nil {
		return err
	}
	url := fmt.Sprintf("http://%s/hash", listener.Addr())
	fmt.Println("POST a password to", url)
	hash := hasher(iterations)
	if flood {
		hash = hasher(iterations / 10) // for more samples in a few seconds
		go func() {
			defer stop()
			showFlood(ctx, url)
		}()
	}
	jobs := new(jobList)
	return serve(ctx, listener, newPool(runtime.GOMAXPROCS(0), jobs.track(hash)), jobs)
}

func main() {
	port := flag.Int("port", 8080, "the port on 127.0.0.1, or 0 for any")
	flood := flag.Bool("flood", false, "flood the server as one tenant, print another's latency, and stop")
	flag.Parse()
	if err := run(*port, *flood); err != nil {
		log.Fatal(err)
	}
}

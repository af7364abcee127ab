// Server hashes passwords over HTTP, on a pool the size of GOMAXPROCS:
//
//	curl -d 'correct horse' http://127.0.0.1:8080/hash
//
// When it has more requests than it can answer in time, it answers the excess
// with 503 and Retry-After. On SIGTERM or Ctrl-C it finishes those under way.
package main

import (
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
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tunny/tunny"
)

const (
	iterations  = 600_000
	maxPassword = 1 << 10
	deadline    = 2 * time.Second
)

func hashPassword(_ context.Context, password string) (string, error) {
	salt := rand.Text()
	key, err := pbkdf2.Key(sha256.New, password, []byte(salt), iterations, sha256.Size)
	return fmt.Sprintf("pbkdf2-sha256$%d$%s$%x", iterations, salt, key), err
}

func handler(pool *tunny.PoolOf[string, string]) http.HandlerFunc {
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

		ctx, cancel := context.WithTimeout(r.Context(), deadline)
		defer cancel()
		hash, err := pool.Process(ctx, string(password))
		switch {
		case err == nil:
			fmt.Fprintln(w, hash)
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
func serve(ctx context.Context, listener net.Listener, pool *tunny.PoolOf[string, string]) error {
	mux := http.NewServeMux()
	mux.Handle("POST /hash", handler(pool))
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

func run(port int) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", port))
	if err != nil {
		return err
	}
	fmt.Printf("POST a password to http://%s/hash\n", listener.Addr())
	pool := tunny.NewFuncOf(runtime.GOMAXPROCS(0), hashPassword, tunny.WithShedding(), tunny.WithMaxWaiting(1000))
	return serve(ctx, listener, pool)
}

func main() {
	port := flag.Int("port", 8080, "the port on 127.0.0.1, or 0 for any")
	flag.Parse()
	if err := run(*port); err != nil {
		log.Fatal(err)
	}
}

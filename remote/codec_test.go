package remote_test

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"math"
	"math/big"
	"net/netip"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"

	"github.com/tunny/tunny/remote"
)

// serveBare uses no pool, which would be slow to compile for so many types.
func serveBare[In, Out any](t *testing.T, f func(context.Context, In) (Out, error)) *remote.Client[In, Out] {
	conn := connect(t, func(s *grpc.Server) { remote.Register(s, "pool", bare[In, Out](f)) }, nil)
	return remote.NewClient[In, Out](conn, "pool")
}

func roundTrip[T any](t *testing.T, in T) (out T, err error) {
	synctest.Test(t, func(t *testing.T) {
		client := serveBare(t, echo[T])
		out, err = client.Process(t.Context(), in)
	})
	return out, err
}

func arrivesAs[T any](t *testing.T, in, want T) {
	t.Helper()
	out, err := roundTrip(t, in)
	require.NoError(t, err)
	assert.Equal(t, want, out)
}

func arrivesExactly[T any](t *testing.T, in T) {
	t.Helper()
	arrivesAs(t, in, in)
}

// isRefused checks the value as an input, and as a result.
func isRefused[T any](t *testing.T, value T, why, typeName string) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		sender := serveBare(t, func(context.Context, T) (int, error) { return 0, nil })
		receiver := serveBare(t, func(context.Context, int) (T, error) { return value, nil })
		for _, err := range []error{errOf(sender.Process(t.Context(), value)), errOf(receiver.Process(t.Context(), 0))} {
			assert.ErrorContains(t, err, why)
			assert.ErrorContains(t, err, typeName+")")
		}
	})
}

type (
	secret    struct{ n int }
	printOnly struct{ n int }
	label     struct{ text string }
	wrapper   struct{ text string }
	redacted  struct{ Password string }
)

func (printOnly) MarshalJSON() ([]byte, error)    { return []byte(`{"n":1}`), nil }
func (l label) MarshalText() ([]byte, error)      { return []byte(l.text), nil }
func (l *label) UnmarshalText(text []byte) error  { l.text = string(text); return nil }
func (w wrapper) MarshalJSON() ([]byte, error)    { return json.Marshal(w.text) }
func (w *wrapper) UnmarshalJSON(raw []byte) error { return json.Unmarshal(raw, &w.text) }
func (*redacted) MarshalJSON() ([]byte, error)    { return []byte(`{"Password":"***"}`), nil }

func TestAStructWithNoExportedFieldsIsRefused(t *testing.T) {
	const why = "no exported fields"
	type embedding struct{ secret }
	isRefused(t, secret{1}, why, "remote_test.secret")
	isRefused(t, struct{ In []*secret }{[]*secret{nil, {1}}}, why, "remote_test.secret")
	isRefused(t, map[string]any{"key": [1]secret{{1}}}, why, "remote_test.secret")
	isRefused(t, embedding{secret{1}}, why, "remote_test.embedding")
	isRefused(t, printOnly{1}, why, "remote_test.printOnly")
}

func TestAnErrorInAnInterfaceIsRefused(t *testing.T) {
	const why = "an error in an interface"
	isRefused[any](t, errors.New("failed"), why, "*errors.errorString")
	isRefused(t, []any{&fs.PathError{Op: "open", Err: syscall.ENOENT}}, why, "*fs.PathError")
	isRefused(t, struct{ Err error }{errors.New("failed")}, why, "*errors.errorString")
}

func TestANumberThatAnInterfaceWouldRoundIsRefused(t *testing.T) {
	const why, odd = "float64", 1<<53 + 1
	isRefused[any](t, int64(odd), why, "int64")
	isRefused[any](t, []int64{0, -odd}, why, "int64")
	isRefused[any](t, struct{ N uint64 }{math.MaxUint64}, why, "uint64")
	isRefused(t, map[string]any{"n": big.NewInt(odd)}, why, "big.Int")
	isRefused(t, []any{json.Number("0.12345678901234567890")}, why, "json.Number")
	isRefused[any](t, struct{ N int64 }{1000000000000000100}, why, "int64")
}

func TestAStringThatIsNotUTF8IsRefusedWhereverItIs(t *testing.T) {
	const why = "not valid UTF-8"
	isRefused(t, struct{ Texts []string }{[]string{"\uFFFD", "\xff"}}, why, "string")
	isRefused(t, map[string]int{"\xff": 1}, why, "string")
	isRefused[any](t, new("\xff"), why, "string")
	isRefused(t, label{"\xff"}, why, "remote_test.label")
	isRefused(t, map[label]int{{"\xff"}: 1}, why, "remote_test.label")
	isRefused(t, wrapper{"\xff"}, why, "remote_test.wrapper")
}

func TestAMarshallerWithAPointerReceiverWorks(t *testing.T) {
	huge := *new(big.Int).Lsh(big.NewInt(3), 200)
	type account struct{ Balance big.Int }
	arrivesExactly(t, huge)
	arrivesExactly(t, account{huge})
	arrivesExactly(t, [1]account{{huge}})
	arrivesExactly(t, map[string]*account{"a": {huge}})
}

func TestAMarshallerThatCannotBeCalledIsRefused(t *testing.T) {
	isRefused(t, map[string]big.Int{"a": *big.NewInt(1)}, "needs a pointer", "big.Int")
}

func TestAPointerMarshallerThatNothingUndoesIsLeftUncalled(t *testing.T) {
	arrivesExactly(t, redacted{"hunter2"})
}

func TestWhatJSONCarriesExactlyIsNotRefused(t *testing.T) {
	type tree struct {
		Name     string
		Children []*tree
	}
	arrivesExactly(t, tree{"root", []*tree{{"leaf", nil}, nil}})
	arrivesExactly(t, map[int64]uint64{math.MaxInt64: math.MaxUint64})
	arrivesExactly(t, map[string]struct{}{"set": {}})
	arrivesExactly(t, map[netip.Addr]time.Time{netip.IPv6Loopback(): time.Unix(1, 2).UTC()})
	arrivesExactly(t, []any{nil, true, "a", 0.1, map[string]any{}})
	arrivesExactly(t, []byte("\xff"))
	arrivesExactly(t, secret{})
	arrivesExactly[any](t, nil)
}

func TestTextThatOnlyLooksReplacedIsCarried(t *testing.T) {
	arrivesExactly(t, struct {
		Text    string
		Raw     json.RawMessage
		Wrapped wrapper
	}{"\uFFFD and \\ufffd", json.RawMessage(`"\ufffd"`), wrapper{"\uFFFD"}})
}

func TestTheDocumentedRulesOfJSONStillApply(t *testing.T) {
	type partial struct {
		sync.Mutex
		Sent    string
		Skipped secret `json:"-"`
		cache   string
	}
	locked := &partial{Sent: "a", Skipped: secret{1}, cache: "\xff"}
	locked.Lock()
	arrivesAs(t, locked, &partial{Sent: "a"})
	arrivesAs(t, []any{3, int64(1 << 60), big.NewInt(4), json.Number("0.1")}, []any{3.0, float64(1 << 60), 4.0, 0.1})
	arrivesAs[any](t, struct {
		ID int64 `json:",string"`
	}{math.MaxInt64}, map[string]any{"ID": "9223372036854775807"})
}

func TestACycleIsAnErrorEvenThroughAFieldThatIsNotSent(t *testing.T) {
	type ring struct{ Next *ring }
	type hidden struct {
		*hidden
		N int
	}
	r, h := new(ring), new(hidden)
	r.Next, h.hidden = r, h
	assert.ErrorContains(t, errOf(roundTrip(t, r)), "encoding the input")
	assert.ErrorContains(t, errOf(roundTrip(t, h)), "nested too deeply")
}

func TestMarkupDoesNotSwellPastTheMessageLimit(t *testing.T) {
	markup := strings.Repeat("<b>", 400_000)
	out, err := roundTrip(t, markup)
	require.NoError(t, err)
	assert.Len(t, out, len(markup))
}

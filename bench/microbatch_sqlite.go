package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/tunny/tunny"
	"github.com/tunny/tunny/microbatch"
)

const sqliteCallers = 256

// A ledger is a table in a file of its own. It has one connection, since SQLite
// takes one writer at a time and more would only collide.
type ledger struct {
	dir    string
	db     *sql.DB
	insert *sql.Stmt
}

func openLedger(journalMode string) *ledger {
	dir := must(os.MkdirTemp("", "tunny-bench"))
	db := must(sql.Open("sqlite", filepath.Join(dir, "ledger.db")+"?_pragma=synchronous(FULL)&_pragma=journal_mode("+journalMode+")"))
	db.SetMaxOpenConns(1)
	must(db.Exec("CREATE TABLE entries (id INTEGER PRIMARY KEY, note TEXT NOT NULL)"))
	return &ledger{dir, db, must(db.Prepare("INSERT INTO entries VALUES (?, 'paid in full')"))}
}

func (l *ledger) close() { check(errors.Join(l.insert.Close(), l.db.Close(), os.RemoveAll(l.dir))) }

func (l *ledger) rows() (n int) {
	check(l.db.QueryRow("SELECT count(*) FROM entries").Scan(&n))
	return n
}

// insertOne is the quickest transaction for a row: a prepared statement that commits itself.
func (l *ledger) insertOne(id int) error {
	_, err := l.insert.Exec(id)
	return err
}

// insertAll commits the rows together. SQLite undoes only the statement that
// breaks a constraint, so that row fails alone.
func (l *ledger) insertAll(_ context.Context, ids []int) ([]struct{}, error) {
	if len(ids) == 1 { // one statement is a transaction already
		return make([]struct{}, 1), l.insertOne(ids[0])
	}
	tx, err := l.db.Begin()
	if err != nil {
		return nil, err
	}
	defer tx.Rollback() //nolint:errcheck // does nothing after Commit
	insert, errs := tx.Stmt(l.insert), make(microbatch.Errors, len(ids))
	for i, id := range ids {
		if _, errs[i] = insert.Exec(id); errs[i] != nil && !breaksConstraint(errs[i]) {
			return nil, errs[i]
		}
	}
	if err := tx.Commit(); err != nil {
		return nil, err
	}
	return make([]struct{}, len(ids)), errs
}

func breaksConstraint(err error) bool {
	e, ok := errors.AsType[*sqlite.Error](err)
	return ok && e.Code()&0xff == sqlite3.SQLITE_CONSTRAINT
}

// An inserter returns once its row is durable.
type inserter func(id int) error

func (l *ledger) batched() (_ inserter, shut func()) {
	pool := tunny.NewFuncOf(1, l.insertAll)
	batcher := microbatch.New(pool, sqliteCallers)
	return func(id int) error {
		_, err := batcher.Process(background, id)
		return err
	}, pool.Close
}

// rowRates returns the median rows a second of each way, and the median of their
// ratios. They take short turns on one file, since a disk's speed wanders.
func rowRates(journalMode string, callers int) (batched, oneByOne, ratio float64) {
	turns, turn := 201, 5*time.Millisecond
	if callers > 1 { // each caller's last row makes a turn overrun
		turns, turn = 5, 200*time.Millisecond
	}
	l := openLedger(journalMode)
	defer l.close()
	ours, shut := l.batched()
	defer shut()

	var inserted atomic.Int64
	rate := func(insert inserter) float64 {
		before, begin := inserted.Load(), time.Now()
		shape{callers: callers}.share(callers, func(int, int) {
			for time.Since(begin) < turn {
				check(insert(int(inserted.Add(1))))
			}
		})
		return float64(inserted.Load()-before) / time.Since(begin).Seconds()
	}
	var ourRates, theirRates, ratios []float64
	for i := range turns {
		ourRates, theirRates = append(ourRates, rate(ours)), append(theirRates, rate(l.insertOne))
		ratios = append(ratios, ourRates[i]/theirRates[i])
	}
	if l.rows() != int(inserted.Load()) {
		panic("rows were lost")
	}
	return median(ourRates), median(theirRates), median(ratios)
}

func sqliteTable() string {
	var b strings.Builder
	b.WriteString(header("Journal", "Callers", "Ours, rows a second", "A transaction for each row", "Ratio"))
	for _, journalMode := range []string{"DELETE", "WAL"} {
		for _, callers := range []int{1, sqliteCallers} {
			batched, oneByOne, ratio := rowRates(journalMode, callers)
			b.WriteString(row(journalMode, fmt.Sprint(callers), fmt.Sprintf("%.0f", batched), fmt.Sprintf("%.0f", oneByOne), fmt.Sprintf("%.2f", ratio)))
		}
	}
	return b.String()
}

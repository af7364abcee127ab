// Bench measures tunny beside its peers. From the repository's root,
//
//	go run ./bench
//
// runs everything and rewrites the tables and charts of docs/performance.md.
// With -only or -rows it runs a part; with -rows it only prints.
package main

import (
	"flag"
	"fmt"
	"log"
	"path/filepath"
	"regexp"
	"runtime"
	"time"
)

var (
	docs   = flag.String("docs", "docs", "the directory of performance.md")
	only   = flag.String("only", "", "run one part: memory, speed or overload")
	rows   = flag.String("rows", "", "print the rows of the speed tables that match this regular expression")
	rounds = flag.Int("rounds", 9, "samples of each contender in each row")
	sample = flag.Duration("sample", 40*time.Millisecond, "the length of a sample")
)

func measureSpeed(rows *regexp.Regexp) (outcomes []outcome) {
	for _, c := range comparisons() {
		if rows.MatchString(c.name()) {
			o := measure(c, *rounds, *sample)
			fmt.Print(c.path, " ", o.row())
			outcomes = append(outcomes, o)
		}
	}
	return outcomes
}

// parts each return their section of the page, and draw their chart.
var parts = []struct {
	name string
	run  func() (string, error)
}{
	{"memory", func() (string, error) {
		table := memoryTable(measureMemory())
		fmt.Print(table)
		return table, nil
	}},
	{"speed", func() (string, error) {
		outcomes := measureSpeed(regexp.MustCompile(""))
		machine := fmt.Sprintf("Measured on %d cores, %s/%s, %s.\n", runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, runtime.Version())
		return machine + speedTables(outcomes), drawRatios(outcomes, filepath.Join(*docs, "ratios.png"))
	}},
	{"overload", func() (string, error) {
		curves := measureOverload(2*time.Second, func(c curve) { fmt.Print(c.row()) })
		return overloadTable(curves), drawOverload(curves, filepath.Join(*docs, "overload.png"))
	}},
}

func run() error {
	if *rounds < 1 || *sample <= 0 {
		return fmt.Errorf("-rounds %d and -sample %v must be positive", *rounds, *sample)
	}
	if *rows != "" {
		pattern, err := regexp.Compile(*rows)
		if err == nil && len(measureSpeed(pattern)) == 0 {
			err = fmt.Errorf("no row matches %q", *rows)
		}
		return err
	}
	ran := false
	for _, part := range parts {
		if *only != "" && *only != part.name {
			continue
		}
		ran = true
		text, err := part.run()
		if err == nil {
			err = replaceSection(filepath.Join(*docs, "performance.md"), part.name, text)
		}
		if err != nil {
			return err
		}
	}
	if !ran {
		return fmt.Errorf("there is no part %q", *only)
	}
	return nil
}

func main() {
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

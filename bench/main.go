// Bench measures tunny beside its peers. From the repository's root,
//
//	go run ./bench
//
// runs everything, and rewrites bench/RESULTS.md and the charts in docs. With -only
// it runs one part. With -short or -rows it only prints.
package main

import (
	"flag"
	"fmt"
	"log"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"time"
)

var (
	docs    = flag.String("docs", "docs", "the directory for the charts")
	results = flag.String("results", filepath.Join("bench", "RESULTS.md"), "the page for the tables")
	only    = flag.String("only", "", "run one part, named as its section of RESULTS.md is, in lower case")
	short   = flag.Bool("short", false, "print the headline table, in under two minutes")
	rows    = flag.String("rows", "", "print the rows of the speed tables that match this regular expression")
	rounds  = flag.Int("rounds", 9, "samples of each contender in each row")
	sample  = flag.Duration("sample", 30*time.Millisecond, "the length of a sample")
)

// printSpeed measures and prints the rows that -rows and -short select.
func printSpeed() error {
	pattern, err := regexp.Compile(*rows)
	if err != nil {
		return err
	}
	all, table := comparisons(), speedTables
	if *short {
		all, table = headline(all), headlineTable
	}
	all = slices.DeleteFunc(all, func(c comparison) bool { return !pattern.MatchString(c.name()) })
	balancing := ""
	if !*short {
		balancing = printed(balancingTable(pattern))
	}
	if len(all) == 0 && balancing != "" {
		return nil
	}
	if len(all) == 0 {
		return fmt.Errorf("no row matches %q", *rows)
	}
	outcomes := measure(all, *rounds, *sample)
	fmt.Print(table(outcomes), roughTable(outcomes))
	return nil
}

// parts each return their section of the page, and draw their chart.
var parts = []struct {
	name string
	run  func() (string, error)
}{
	{"memory", func() (string, error) { return printed(memoryTable(measureMemory())), nil }},
	{"speed", func() (string, error) {
		outcomes := measure(comparisons(), *rounds, *sample)
		machine := fmt.Sprintf("Measured on %d cores, %s/%s, %s.\n\n", runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, runtime.Version())
		return printed(machine + headlineTable(outcomes) + speedTables(outcomes)), drawRatios(outcomes, filepath.Join(*docs, "ratios.png"))
	}},
	{"lanes", measureLanes},
	{"budget", measureBudget},
	{"microbatch", measureMicrobatch},
	{"subprocess", measureSubprocess},
	{"balancing", func() (string, error) { return printed(balancingTable(regexp.MustCompile(""))), nil }},
	{"scale", func() (string, error) { return scaleTable(func(line string) { fmt.Print(line) }), nil }},
	{"loads", measureLoads},
	{"overload", measureOverload},
}

func printed(text string) string {
	fmt.Print(text)
	return text
}

func run() error {
	if *rounds < 1 || *sample <= 0 {
		return fmt.Errorf("-rounds %d and -sample %v must be positive", *rounds, *sample)
	}
	if *rows != "" || *short {
		return printSpeed()
	}
	ran := false
	for _, part := range parts {
		if *only != "" && *only != part.name {
			continue
		}
		ran = true
		text, err := part.run()
		if err == nil {
			err = replaceSection(*results, part.name, text)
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

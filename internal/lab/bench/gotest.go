package main

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/ibwire/ibwire/internal/lab"
)

const module = "github.com/ibwire/ibwire"

// metrics holds samples by a benchmark's name and unit, as in "Transfer ns/op".
type metrics map[string][]float64

var benchmarkLine = regexp.MustCompile(`(?m)^Benchmark(\S+?)(?:-\d+)?\s+\d+\s+(.*)$`)

func parseMetrics(output string) metrics {
	m := metrics{}
	for _, line := range benchmarkLine.FindAllStringSubmatch(output, -1) {
		for fields := strings.Fields(line[2]); len(fields) >= 2; fields = fields[2:] {
			key := line[1] + " " + fields[1]
			m[key] = append(m[key], must(strconv.ParseFloat(fields[0], 64)))
		}
	}
	return m
}

func (m metrics) median(key string) float64 {
	if len(m[key]) == 0 {
		panic(failure("go test reported no " + key))
	}
	return median(m[key])
}

// goBenchmarks runs some of a package's own benchmarks.
func goBenchmarks(r *run, pkg, pattern string) metrics {
	return parseMetrics(lab.Output(r, lab.Command(r, "go", "test", "-run", "^$", "-bench", "^Benchmark("+pattern+")$", "-benchmem",
		"-benchtime", size(r, "1s", "50ms"), "-count", fmt.Sprint(rounds), module+"/"+pkg)))
}

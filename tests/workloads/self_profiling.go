// self_profiling FILE: spins in main.inner, and writes Go's own CPU profile of that.
package main

import (
	"os"
	"runtime/pprof"
	"syscall"
)

var sum uint64

//go:noinline
func inner() {
	for turn := uint64(0); turn < 1000000; turn++ {
		sum = sum*31 + turn
	}
}

//go:noinline
func outer() {
	var usage syscall.Rusage
	for usage.Utime.Nano() < 600e6 {
		inner()
		syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	}
}

func main() {
	file, err := os.Create(os.Args[1])
	if err != nil {
		panic(err)
	}
	pprof.StartCPUProfile(file)
	outer()
	pprof.StopCPUProfile()
}

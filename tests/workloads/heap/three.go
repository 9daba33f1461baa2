// As three.c, on goroutines that grow their stacks. It prints a sum.
package main

import (
	"fmt"
	"os"
	"runtime"
)

const bytes = 100000

var kept [][]byte
var last []byte

//go:noinline
func six() { last = make([]byte, bytes) }

func inlined() []byte { return make([]byte, bytes) }

//go:noinline
func three() { last = inlined() }

//go:noinline
func one() { kept = append(kept, make([]byte, bytes)) }

func descend(depth int) int {
	if depth == 0 {
		return 0
	}
	return depth + descend(depth-1)
}

func main() {
	// The linker switches the runtime's sampling off unless something could read the samples.
	if len(os.Args) > 5 {
		runtime.MemProfile(nil, false)
	}
	kept = make([][]byte, 0, 1000)
	sums, sum := make(chan int), 0
	for block := 0; block < 1000; block++ {
		for turn := 0; turn < 6; turn++ {
			six()
		}
		for turn := 0; turn < 3; turn++ {
			three()
		}
		one()
		go func() { sums <- descend(1000) }()
		sum += <-sums
	}
	last = nil
	runtime.GC()
	fmt.Println(sum, len(kept))
}

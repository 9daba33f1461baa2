// nested MS: keeps busy for MS milliseconds in a leaf without a frame, two calls into a goroutine.
package main

import (
	"os"
	"strconv"
	"time"
)

//go:noinline
func inner(sum int) int {
	for turn := 0; turn < 100000; turn++ {
		sum ^= sum<<1 + turn
	}
	return sum
}

//go:noinline
func outer(ms int, done chan int) {
	sum := 0
	for start := time.Now(); time.Since(start).Milliseconds() < int64(ms); {
		sum = inner(sum)
	}
	done <- sum
}

func main() {
	ms, _ := strconv.Atoi(os.Args[1])
	done := make(chan int)
	go outer(ms, done)
	<-done
}

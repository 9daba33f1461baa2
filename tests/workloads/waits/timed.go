// Goroutines call a function that sleeps, on stacks that grow and move meanwhile.
package main

import (
	"fmt"
	"sync"
	"time"
)

//go:noinline
func grow(depth int) int {
	var room [512]byte
	room[depth%512] = 1
	if depth == 0 {
		return 0
	}
	return grow(depth-1) + int(room[depth%512])
}

//go:noinline
func respond() int {
	time.Sleep(30 * time.Millisecond)
	return grow(49)
}

func main() {
	var group sync.WaitGroup
	sums := make([]int, 20)
	for i := range sums {
		group.Add(1)
		go func(sum *int) {
			defer group.Done()
			for turn := 0; turn < 5; turn++ {
				*sum += respond()
			}
		}(&sums[i])
	}
	group.Wait()
	fmt.Println("sum", sums[0]+sums[19])
}

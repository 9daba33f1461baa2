// Recurses 2,000 deep in each of 8 goroutines, whose stacks must grow and move many times.
package main

import "fmt"

//go:noinline
func descend(depth int, above *int) int {
	var room [64]int
	room[depth%64] = *above + 1
	if depth == 1 {
		return room[1]
	}
	return descend(depth-1, &room[depth%64])
}

func main() {
	done := make(chan int)
	for i := 0; i < 8; i++ {
		go func() { zero := 0; done <- descend(2000, &zero) }()
	}
	sum := 0
	for i := 0; i < 8; i++ {
		sum += <-done
	}
	fmt.Println("sum", sum)
}

package main

import "os"

func step(state uint64) uint64 { return (state*state + 1) % 1000003 }

//go:noinline
func spin(state uint64) uint64 {
	for turn := 0; turn < 40000000; turn++ {
		state = step(state)
	}
	return state
}

func main() {
	if spin(uint64(len(os.Args))) > 1000003 {
		os.Exit(1)
	}
}

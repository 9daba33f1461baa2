package main

/*
__attribute__((noinline)) static void spin_in_c(void) {
	for (unsigned turn = 0; turn < 400000000; turn++) __asm__ volatile("" : "+r"(turn));
}
*/
import "C"

//go:noinline
func spin(state uint64) uint64 {
	for turn := 0; turn < 40000000; turn++ {
		state = (state*state + 1) % 1000003
	}
	return state
}

func main() {
	spin(1)
	C.spin_in_c()
}

// Leaves calls of the allocator by exceptions and by longjmp, 100 times each, and takes a signal
// between. After each it keeps a block. It prints what it has caught.
#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <new>
#include <stdexcept>
#include <string>

#include "burn.h"

static std::jmp_buf place;
static volatile std::sig_atomic_t signals;
// More than any host grants, but an address could have it.
static volatile std::size_t too_much = std::size_t{1} << 46;

static void use(void *block) { __asm__ volatile("" : : "r"(block) : "memory"); }

extern "C" NAMED void kept_after(void) { use(std::malloc(1000)); NO_TAIL_CALL(); }

static NAMED void descend(int depth) {
    std::string text(100, 'x');
    if (depth == 0) throw std::runtime_error(text);
    descend(depth - 1);
}

int main() {
    static int errors, refusals, jumps;
    std::signal(SIGUSR1, [](int) { signals = signals + 1; });
    for (static int turn = 0; turn < 100; turn++) {
        try { descend(5); } catch (const std::runtime_error &) { errors++; }
        kept_after();
        std::set_new_handler(nullptr);
        try { use(new char[too_much]); } catch (const std::bad_alloc &) { refusals++; }
        kept_after();
        std::set_new_handler([] { std::longjmp(place, 1); });
        if (setjmp(place)) jumps++; else use(new char[too_much]);
        kept_after();
        std::raise(SIGUSR1);
    }
    std::printf("%d errors, %d refusals, %d jumps, %d signals\n", errors, refusals, jumps, signals);
    return 3;
}

// timed MODE: makes calls whose number and length are known. It prints a word that shows it unharmed.
#include <csetjmp>
#include <cstdio>
#include <cstring>
#include <fcntl.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <vector>

#include "../burn.h"

extern "C" {

NAMED void respond(int ms) { usleep(1000 * ms); NO_TAIL_CALL(); }
NAMED void usual(void) { respond(30); NO_TAIL_CALL(); }
NAMED void unlucky(void) { respond(300); NO_TAIL_CALL(); }

NAMED int descend(int depth) {
    if (depth == 0) usleep(5000);
    int levels = depth ? descend(depth - 1) : 0;
    NO_TAIL_CALL();
    return levels + 1;
}

NAMED void may_throw(int number) {
    usleep(1000);
    if (number % 4 == 0) throw number;
    NO_TAIL_CALL();
}

static jmp_buf back;
NAMED void may_jump(int number) {
    if (number % 4 == 0) longjmp(back, 1);
    NO_TAIL_CALL();
}

// These three end in jumps: into the C library, to a function of this file, and through a pointer.
NAMED void to_library(int ms) { usleep(1000 * ms); }
NAMED void to_own(int ms) { respond(ms + 1); }
void (*volatile chosen)(int) = to_own;
NAMED void to_chosen(int ms) { chosen(ms); }
NAMED void empty(void) { NO_TAIL_CALL(); }

NAMED void mixed(void) {
    BURN_MS(100);
    usleep(200000);
    NO_TAIL_CALL();
}

NAMED void never_returns(void) { pause(); NO_TAIL_CALL(); }
}

int main(int, char **argv) {
    auto is = [&](const char *mode) { return !strcmp(argv[1], mode); };
    static volatile int sum, i;
    if (is("tail")) {
        for (i = 0; i < 100; i++) i == 70 ? unlucky() : usual();
    } else if (is("threads")) {
        std::vector<std::thread> threads;
        for (i = 0; i < 4; i++) threads.emplace_back([] { for (int turn = 0; turn < 5; turn++) descend(9); });
        for (auto &thread : threads) thread.join();
        sum = descend(9);
    } else if (is("leave")) {
        for (i = 0; i < 40; i++) {
            try { may_throw(i); } catch (int number) { sum += number; }
            if (setjmp(back)) sum += 1; else may_jump(i);
        }
        std::thread(never_returns).detach();
        usleep(100000);
    } else if (is("jumps")) {
        for (i = 0; i < 5; i++) to_library(10), chosen(10), to_chosen(10), empty();
    } else if (is("mixed")) {
        mixed();
    } else if (is("system")) {
        for (i = 0; i < 1000; i++) close(open("/dev/null", O_RDONLY)), getppid();
        if (fork() == 0) execl(argv[0], argv[0], "nothing", (char *)nullptr);
        wait(nullptr);
    }
    printf("sum %d\n", sum);
}

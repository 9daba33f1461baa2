/* frames MS: burns MS milliseconds of CPU time on each of many stacks, each with a leaf of its own. */
#include <alloca.h>
#include <ctype.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>

#include "burn.h"

static double ms;

#define LEAF(name) NAMED void name(void) { BURN_MS(ms); }
#define FOR_MS for (long long end = thread_cpu_ns() + ms * 1e6; thread_cpu_ns() < end;)
#define USE(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

LEAF(above_huge)
LEAF(above_sized)
LEAF(above_assembly)
LEAF(above_generated)
LEAF(above_deep_generated)
LEAF(in_handler)
LEAF(in_thread)

/* Nearly all of their time is in prologues and epilogues. */
NAMED void frameless(void) { __asm__ volatile("nop; nop; nop; nop; nop"); }
NAMED void pusher(void) {
    __asm__ volatile("" : : : "x19", "x20", "x21");
    frameless();
    NO_TAIL_CALL();
}
NAMED void tail_callee(void) { __asm__ volatile(""); }
NAMED void tail_caller(void) { tail_callee(); tail_callee(); }
/* The path that makes no frame comes after the one that does. */
NAMED void early_exit(int turn) {
    if (__builtin_expect(turn < 0, 1)) { tail_callee(); NO_TAIL_CALL(); }
    else __asm__ volatile("nop; nop; nop; nop; nop; nop");
}
NAMED void looper(void) {
    FOR_MS for (int turn = 0; turn < 20000; turn++) pusher();
    FOR_MS for (int turn = 0; turn < 20000; turn++) { tail_caller(); early_exit(turn); }
}

NAMED void huge_frame(void) {
    char bytes[200 << 10];
    USE(bytes);
    above_huge();
    NO_TAIL_CALL();
}

NAMED void sized_frame(int size) {
    USE(alloca(size));
    above_sized();
    NO_TAIL_CALL();
}

/* Neither unwind data nor a frame pointer, but a symbol. */
void bare_assembly(void (*call)(void));
__asm__(".text; .globl bare_assembly; .type bare_assembly, %function; bare_assembly:"
        "sub sp, sp, #64; str x30, [sp, #24]; str x29, [sp, #8]; mov x29, #1; blr x0;"
        "ldr x29, [sp, #8]; ldr x30, [sp, #24]; add sp, sp, #64; ret;"
        ".size bare_assembly, . - bare_assembly");

/* stp x29, x30, [sp, #-N]!; mov x29, sp; blr x0; ldp x29, x30, [sp], #N; ret. With N = 16 the pair
   is the whole frame. With N = 96 nothing says how far above it the caller's frame begins. */
static const unsigned SHALLOW[] = {0xa9bf7bfd, 0x910003fd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0};
static const unsigned DEEP[] = {0xa9ba7bfd, 0x910003fd, 0xd63f0000, 0xa8c67bfd, 0xd65f03c0};

NAMED void enter_generated(const unsigned *code, void (*leaf)(void)) {
    /* Too large for the gaps that the loader leaves beside a library, which held code for a moment. */
    static char *page;
    if (!page) page = mmap(0, 1 << 20, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    page += 64;
    memcpy(page, code, sizeof SHALLOW);
    __builtin___clear_cache(page, page + sizeof SHALLOW);
    ((void (*)(void (*)(void)))page)(leaf);
    NO_TAIL_CALL();
}

static volatile int handled;

NAMED void inner_handler(int signal) { in_handler(); NO_TAIL_CALL(); }
NAMED void outer_handler(int signal) { raise(SIGUSR2); handled = 1; }

/* Its return address is only in the link register that the kernel saves for the handler. */
NAMED void waiting_leaf(void) { while (!handled) {} }

NAMED void interrupted(void) {
    stack_t own = {.ss_sp = malloc(1 << 17), .ss_size = 1 << 17};
    sigaltstack(&own, NULL);
    sigaction(SIGVTALRM, &(struct sigaction){.sa_handler = outer_handler, .sa_flags = SA_ONSTACK}, NULL);
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = inner_handler, .sa_flags = SA_ONSTACK}, NULL);
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_usec = 8000}, NULL);
    waiting_leaf();
    NO_TAIL_CALL();
}

NAMED void calls_library(void) { FOR_MS for (int turn = 0; turn < 20000; turn++) (toascii)(turn); }

NAMED void *worker(void *nothing) { in_thread(); NO_TAIL_CALL(); return nothing; }

int main(int argc, char **argv) {
    /* Lets Caliper load its tables, although there is only one CPU. */
    BURN_MS(5);
    sleep(5);
    ms = atof(argv[1]);
    looper();
    huge_frame();
    sized_frame(argc * 100);
    bare_assembly(above_assembly);
    enter_generated(SHALLOW, above_generated);
    enter_generated(DEEP, above_deep_generated);
    interrupted();
    calls_library();
    pthread_t thread;
    pthread_create(&thread, NULL, worker, NULL);
    return pthread_join(thread, NULL);
}

/* shapes SHAPE MS [N]: burns MS milliseconds of CPU time on a stack of the given shape. */
#define _GNU_SOURCE
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "burn.h"

static double ms;

NAMED void spin(void) { BURN_MS(ms); }

NAMED void recurse(int depth) {
    depth > 1 ? recurse(depth - 1) : spin();
    NO_TAIL_CALL();
}

/* Most of its pages are never touched. */
NAMED void huge_frame(void) {
    char bytes[200 << 10];
    __asm__ volatile("" : : "r"(bytes) : "memory");
    spin();
    NO_TAIL_CALL();
}

/* The compiler keeps the caller's stack pointer in memory for this one. */
NAMED void realigned(int size) {
    _Alignas(64) char aligned[64];
    __asm__ volatile("" : : "r"(aligned), "r"(alloca(size)) : "memory");
    spin();
    NO_TAIL_CALL();
}

NAMED void inner_handler(int signal) { spin(); NO_TAIL_CALL(); }
NAMED void outer_handler(int signal) { raise(SIGUSR2); NO_TAIL_CALL(); }

NAMED void interrupted(int flags) {
    stack_t own = {.ss_sp = malloc(1 << 17), .ss_size = 1 << 17};
    sigaltstack(&own, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = outer_handler, .sa_flags = flags}, NULL);
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = inner_handler, .sa_flags = flags}, NULL);
    raise(SIGUSR1);
    NO_TAIL_CALL();
}

/* Much of their time is in prologues and epilogues. Some processors hardly ever stop at a lone return. */
NAMED void frameless(void) { __asm__ volatile(".rept 32; nop; .endr"); }
NAMED void pusher(void) {
    __asm__ volatile("" : : : "rbx", "r12", "r13", "r14", "r15");
    frameless();
    NO_TAIL_CALL();
}
NAMED void looper(void) {
    for (long long end = thread_cpu_ns() + ms * 1e6; thread_cpu_ns() < end;)
        for (int turn = 0; turn < 50000; turn++) pusher();
}

/* Assembly with neither unwind data nor a frame pointer, but with a symbol. */
void bare_assembly(void (*call)(void));
__asm__(".text; .type bare_assembly, @function; bare_assembly:"
        "push %rbp; push %rbx; sub $40, %rsp; mov $1, %ebp; call *%rdi;"
        "add $40, %rsp; pop %rbx; pop %rbp; ret; .size bare_assembly, . - bare_assembly");

/* Generated code that calls its argument: with a frame pointer, and with that register ruined. */
static const char WITH_FRAME[] = "\x55\x48\x89\xe5\x48\x83\xec\x20\xff\xd7\x90\xc9\xc3";
static const char WITHOUT[] = "\x55\xbd\x01\x00\x00\x00\xff\xd7\x90\x5d\xc3";

NAMED void enter_generated(const char *code, size_t size) {
    void *page = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ((void (*)(void (*)(void)))memcpy(page, code, size))(spin);
    NO_TAIL_CALL();
}

NAMED void *worker(void *nothing) { spin(); NO_TAIL_CALL(); return nothing; }
NAMED void *idler(void *nothing) { return nothing; }

static void run_thread(void *(*body)(void *)) {
    pthread_t thread;
    pthread_create(&thread, NULL, body, NULL);
    pthread_join(thread, NULL);
}

int main(int argc, char **argv) {
    const char *shape = argv[1];
    ms = atof(argv[2]);
    if (!strcmp(shape, "recursion")) recurse(atoi(argv[3]));
    else if (!strcmp(shape, "huge")) huge_frame();
    else if (!strcmp(shape, "realigned")) realigned(argc * 100);
    else if (!strcmp(shape, "signal")) interrupted(0);
    else if (!strcmp(shape, "signal-stack")) interrupted(SA_ONSTACK);
    else if (!strcmp(shape, "calls")) looper();
    else if (!strcmp(shape, "assembly")) bare_assembly(spin);
    else if (!strcmp(shape, "generated")) enter_generated(WITH_FRAME, sizeof WITH_FRAME);
    else if (!strcmp(shape, "generated-bare")) enter_generated(WITHOUT, sizeof WITHOUT);
    else if (!strcmp(shape, "thread")) run_thread(worker);
    else if (!strcmp(shape, "threads")) while (thread_cpu_ns() < ms * 1e6) run_thread(idler);
    else return 2;
    return 0;
}

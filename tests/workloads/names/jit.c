/* jit BEFORE [AFTER]: burns 150 ms in generated code at 0x10000000. Runs the shell command BEFORE
   first and AFTER last, with the path of its perf map in $MAP. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "burn.h"

/* push %rbp; mov %rsp,%rbp; mov (%rsi),%al; 1: dec %rdi; jnz 1b; pop %rbp; ret */
static const char code[] = "\x55\x48\x89\xe5\x8a\x06\x48\xff\xcf\x75\xfb\x5d\xc3";

int main(int argc, char **argv) {
    char map[64];
    snprintf(map, sizeof map, "/tmp/perf-%d.map", getpid());
    setenv("MAP", map, 1);
    void *page = mmap((void *)0x10000000, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    void (*generated)(long, char *) = memcpy(page, code, sizeof code);
    if (system(argv[1])) return 1;
    for (struct burn burn = burn_start(150); burn_goes_on(&burn);) generated(500000, burn.page);
    return argc > 2 && system(argv[2]);
}

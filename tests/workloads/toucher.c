/* toucher PAGES [PAUSE]: touches that many pages of a global array, and 50 each of other kinds of
   memory. It sleeps PAUSE microseconds after each. */
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "burn.h"

#define PAGE 4096L
#define FEW 50

static int pause_us;
static char table[60000 * PAGE] __attribute__((aligned(PAGE)));

#define TOUCHER(name) \
    NAMED void name(volatile char *memory, long pages) { \
        while (pages--) memory[pages * PAGE] = 1, pause_us && usleep(pause_us); \
    }
TOUCHER(touch_global)
TOUCHER(touch_heap)
TOUCHER(touch_stack)
TOUCHER(touch_anonymous)
TOUCHER(touch_file)

static void *use_stack(void *unused) {
    char local[(FEW + 8) * PAGE];
    touch_stack(local + PAGE, FEW);
    return unused;
}

int main(int argc, char **argv) {
    pause_us = argc > 2 ? atoi(argv[2]) : 0;
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    touch_global(table, atol(argv[1]));
    touch_heap((char *)sbrk((FEW + 1) * PAGE) + PAGE, FEW);
    touch_anonymous(mmap(NULL, FEW * PAGE, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), FEW);
    int file = open("pages.dat", O_CREAT | O_RDWR, 0600);
    if (ftruncate(file, FEW * PAGE)) return 1;
    touch_file(mmap(NULL, FEW * PAGE, PROT_WRITE, MAP_PRIVATE, file, 0), FEW);
    use_stack(NULL);
    pthread_t thread;
    pthread_create(&thread, NULL, use_stack, NULL);
    pthread_join(thread, NULL);
}

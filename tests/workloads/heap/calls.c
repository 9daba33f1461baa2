/* Each way to ask for memory, 100 times, in a function of its own. kept_* never free. */
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "burn.h"

#define MB (1 << 20)

static inline __attribute__((always_inline)) void *used(void *block) {
    __asm__ volatile("" : : "r"(block) : "memory");
    return block;
}

static inline __attribute__((always_inline)) char *map(size_t bytes, int protection) {
    return used(mmap(0, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

NAMED void kept_malloc(void) { used(malloc(100)); }
NAMED void kept_calloc(void) { used(calloc(10, 300)); }
NAMED void kept_aligned(void) { used(aligned_alloc(256, 512)); }
NAMED void kept_memalign(void) { used(memalign(64, 700)); }
NAMED void kept_posix(void) { void *block; used((void *)(long)posix_memalign(&block, 128, 900)); }
/* An allocator maps so large a block by itself. */
NAMED void kept_large(void) { used(malloc(3 * MB)); }
NAMED void kept_half_mapping(void) { munmap(map(4 * MB, PROT_READ | PROT_WRITE) + MB, 2 * MB); NO_TAIL_CALL(); }
NAMED void freed_posix(void) { void *block; if (!posix_memalign(&block, 128, 1100)) free(used(block)); }
NAMED void freed_large(void) { free(used(calloc(3, MB))); }
NAMED void freed_mapping(void) { munmap(map(MB, PROT_READ | PROT_WRITE), MB); NO_TAIL_CALL(); }
NAMED void *moved(void) { return used(malloc(50)); }
NAMED void kept_realloc(void *block) { used(realloc(block, 50000)); }
NAMED void kept_realloc_of_null(void *block) { used(realloc(block, 60)); }
NAMED void only_reserved(void) { map(MB, PROT_NONE); }
NAMED void refused(void) { map((1L << 47) - 1, PROT_READ | PROT_WRITE); }

int main(void) {
    for (int turn = 0; turn < 100; turn++) {
        kept_malloc(), kept_calloc(), kept_aligned(), kept_memalign(), kept_posix(), kept_large();
        kept_half_mapping(), freed_posix(), freed_large(), freed_mapping();
        kept_realloc(moved()), kept_realloc_of_null(0), only_reserved(), refused();
    }
}

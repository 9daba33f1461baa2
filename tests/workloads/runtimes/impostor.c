/* Has the symbols of CPython 3.MINOR, and burns in its dispatch loop. Laid out as 3.12, its state has a
 * frame that is its own caller, whose code is in memory that is never supplied. */

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "burn.h"

const unsigned long Py_Version = 3 << 24 | MINOR << 16;
void *_PyRuntime[8];
/* No runtime is a small file. */
char padding[1 << 20] = {1};
static void *interpreter[16], *thread[32], *c_frame[2], *frame[16];

void PyEval_EvalFrameEx(void) {}

__attribute__((noinline)) void _PyEval_EvalFrameDefault(void) { BURN_MS(300); }

static void wait_after(const char *word) {
    puts(word);
    fflush(stdout);
    getchar();
}

int main(void) {
    char *withheld = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int faults = syscall(SYS_userfaultfd, O_CLOEXEC);
    ioctl(faults, UFFDIO_API, &(struct uffdio_api){.api = UFFD_API});
    struct uffdio_register range = {{(unsigned long)withheld, 4096}, UFFDIO_REGISTER_MODE_MISSING};
    ioctl(faults, UFFDIO_REGISTER, &range);
    frame[0] = withheld;
    frame[1] = c_frame[0] = frame;
    thread[7] = c_frame;
    thread[17] = __builtin_thread_pointer();
    interpreter[9] = thread;
    _PyRuntime[5] = interpreter;
    wait_after("ready");
    _PyEval_EvalFrameDefault();
    wait_after("done");
    return 0;
}

/* swapper ROUNDS MS A B: in each round loads, runs and unloads library A for `with_first`, then B
   for `with_second`. Fails unless both came at one address. */
#include <dlfcn.h>
#include <stdlib.h>

#include "burn.h"

static inline __attribute__((always_inline)) void *use(const char *path, double ms) {
    void *library = dlopen(path, RTLD_NOW), *run = dlsym(library, "run");
    ((void (*)(double))run)(ms);
    dlclose(library);
    return run;
}

NAMED void *with_first(const char *path, double ms) { return use(path, ms); }
NAMED void *with_second(const char *path, double ms) { return use(path, ms); }

int main(int argc, char **argv) {
    for (int round = atoi(argv[1]); round > 0; round--)
        if (with_first(argv[3], atof(argv[2])) != with_second(argv[4], atof(argv[2]))) return 1;
}

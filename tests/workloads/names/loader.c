/* loader LIBRARY MS [COMMAND]: runs the library, and then COMMAND while the library is still mapped. */
#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv) {
    void (*run)(double) = dlsym(dlopen(argv[1], RTLD_NOW), "run");
    run(atof(argv[2]));
    /* The library's destructors may be gone by now. */
    _exit(argc > 3 && system(argv[3]));
}

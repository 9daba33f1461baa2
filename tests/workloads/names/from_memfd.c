/* from_memfd PROGRAM [ARG...]: runs a copy of PROGRAM from a memfd called "same". */
#define _GNU_SOURCE
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

int main(int argc, char **argv) {
    int copy = memfd_create("same", MFD_CLOEXEC), program = open(argv[1], O_RDONLY);
    while (sendfile(copy, program, NULL, 1 << 20) > 0) {}
    return fexecve(copy, argv + 1, environ);
}

/* mappings COUNT MS: maps its own first page as code COUNT times, then burns MS milliseconds. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "burn.h"

NAMED void spin(double ms) { BURN_MS(ms); }

int main(int argc, char **argv) {
    int file = open("/proc/self/exe", O_RDONLY);
    for (int left = atoi(argv[1]); left > 0; left--)
        if (mmap(0, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0) == MAP_FAILED) return 1;
    spin(atof(argv[2]));
}

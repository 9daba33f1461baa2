/* two_steps A B: burns A milliseconds of CPU time in `first`, and then B in `second`. */
#include <stdlib.h>

#include "burn.h"

NAMED void first(double ms) { BURN_MS(ms); }
NAMED void second(double ms) { BURN_MS(ms); }

int main(int argc, char **argv) {
    first(argc > 1 ? atof(argv[1]) : 100);
    second(argc > 2 ? atof(argv[2]) : 100);
}

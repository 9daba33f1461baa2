/* spinner MS [STATUS]: burns MS milliseconds of CPU time in `spin`, then exits with STATUS.
   -Dspin=NAME gives the function another name. */
#include <stdlib.h>

#include "burn.h"

NAMED void spin(double ms) { BURN_MS(ms); }

int main(int argc, char **argv) {
    spin(argc > 1 ? atof(argv[1]) : 100);
    return argc > 2 ? atoi(argv[2]) : 0;
}

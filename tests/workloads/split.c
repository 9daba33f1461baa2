/* split MS: spends MS milliseconds of CPU time in `work`, 60% of it for `sixty`, 30% for `thirty`
   and 10% for `ten`. */
#include <stdlib.h>

#include "burn.h"

NAMED void work(double ms) { BURN_MS(ms); }
NAMED void sixty(double ms) { work(0.6 * ms); NO_TAIL_CALL(); }
NAMED void thirty(double ms) { work(0.3 * ms); NO_TAIL_CALL(); }
NAMED void ten(double ms) { work(0.1 * ms); NO_TAIL_CALL(); }

#ifndef ROUND_MS
#define ROUND_MS 250
#endif

int main(int argc, char **argv) {
    for (double left = atof(argv[argc - 1]); left > 0; left -= ROUND_MS) {
        sixty(ROUND_MS);
        thirty(ROUND_MS);
        ten(ROUND_MS);
    }
}

/* A library whose `run` burns CPU time in `spin`. -Dspin=NAME gives that another name. */
#include "burn.h"

NAMED void spin(double ms) { BURN_MS(ms); }

void run(double ms) {
    spin(ms);
    NO_TAIL_CALL();
}

/* Built with -rdynamic and stripped, only `exported` keeps its name. */
#include "burn.h"

NAMED void exported(double ms) { BURN_MS(ms); }

static NAMED void first_hidden(double ms) { BURN_MS(ms); }

static NAMED void second_hidden(double ms) { BURN_MS(ms); }

int main(void) {
    exported(100);
    first_hidden(100);
    second_hidden(100);
    return 0;
}

/* Burns 150 ms in `inner`, which is inlined into `middle`, and that into `outer`. */
#include "burn.h"

static inline __attribute__((always_inline)) void inner(double ms) { BURN_MS(ms); }

static inline __attribute__((always_inline)) void middle(double ms) {
    inner(ms);
    NO_TAIL_CALL();
}

static NAMED void outer(double ms) {
    middle(ms);
    NO_TAIL_CALL();
}

int main(int argc, char **argv) {
    outer(150 * argc);
    return 0;
}

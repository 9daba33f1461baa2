#include "burn.h"

namespace shapes {
template <typename T> struct Box {
    __attribute__((always_inline)) void turn(T ms) { BURN_MS(ms); }
    NAMED void spin(T ms) {
        turn(ms);
        NO_TAIL_CALL();
    }
};
}

int main(int argc, char **) {
    shapes::Box<int>().spin(150 * argc);
    return 0;
}

/* spinner TURNS: counts in a leaf that is 32 frames deep, with those of the C runtime. Each frame is
   a function of its own, with locals of its own size. */
#include <stdlib.h>

#define FRAME(name, callee, bytes) \
    __attribute__((noipa)) void name(long turns) { \
        char locals[bytes]; \
        __asm__ volatile("" : : "r"(locals) : "memory"); \
        callee(turns); \
        __asm__ volatile(""); \
    }
#define THREE(name, callee) FRAME(name##_c, callee, 24) FRAME(name##_b, name##_c, 56) FRAME(name, name##_b, 200)
#define NINE(name, callee) THREE(name##_z, callee) THREE(name##_y, name##_z) THREE(name, name##_y)

__attribute__((noipa)) void spin(long turns) {
    char locals[200];
    __asm__ volatile("" : : "r"(locals) : "memory");
    while (turns--) __asm__ volatile("" : "+r"(turns));
}

NINE(inner, spin)
NINE(middle, inner)
NINE(outer, middle)

int main(int argc, char **argv) {
    outer(atol(argv[1]));
    __asm__ volatile("");
}

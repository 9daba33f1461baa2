/* A library whose `run` calls NAME, through a frame of FRAME bytes. All builds have one size. */
#include "burn.h"

NAMED static void NAME(double ms) {
    char bytes[FRAME];
    __asm__ volatile("" : : "r"(bytes) : "memory");
    BURN_MS(ms);
}

void run(double ms) { NAME(ms); NO_TAIL_CALL(); }

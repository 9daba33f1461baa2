/* Each line that ends in a comment runs as often as that says. */
#include <stdlib.h>

static volatile int sink;

void pattern(int turns) {
    for (int turn = 0; turn < turns; turn++) {
        if (turn % 3 == 0)
            sink += 1; /* 334 */
        else if (turn % 5 == 0)
            sink += 2; /* 133 */
        else
            sink += 3; /* 533 */
        if (turn < 0)
            sink += 4; /* 0 */
    }
}

void table(int turn) {
    switch (turn % 8) {
    case 0: sink += 10; /* 125 */
    case 1: sink += 11; /* 250 */
    case 2: sink += 12; break; /* 375 */
    case 3: sink += 13; /* 125 */
    case 4: sink += 14; break; /* 250 */
    case 5: sink += 15; break; /* 125 */
    }
}

void leave_at(int turn) {
    if (turn == 9) exit(0);
}

void leaver(int turn) {
    leave_at(turn); /* 10 */
    sink += 20; /* 9 */
}

int main(void) {
    pattern(1000);
    for (int turn = 0; turn < 1000; turn++) table(turn);
    for (int turn = 0;; turn++) leaver(turn);
}

/* family MS PROGRAM [ARG...]: the root burns MS in `in_root`, its fork burns MS in `in_fork`, and
   a fork of that executes PROGRAM. */
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"

NAMED void in_root(double ms) { BURN_MS(ms); }
NAMED void in_fork(double ms) { BURN_MS(ms); }

int main(int argc, char **argv) {
    if (argc < 3) return 2;
    if (fork()) {
        in_root(atof(argv[1]));
    } else if (fork()) {
        in_fork(atof(argv[1]));
    } else {
        execv(argv[2], argv + 2);
        return 127;
    }
    wait(NULL);
    return 0;
}

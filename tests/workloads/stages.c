/* stages MS FILE: burns MS in `before_move`, writes itself into FILE, which is a cgroup's
   cgroup.procs, and burns MS in `after_move`. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "burn.h"

NAMED void before_move(double ms) { BURN_MS(ms); }
NAMED void after_move(double ms) { BURN_MS(ms); }

int main(int argc, char **argv) {
    if (argc < 3) return 2;
    before_move(atof(argv[1]));
    if (write(open(argv[2], O_WRONLY), "0", 1) != 1) return 1;
    after_move(atof(argv[1]));
    return 0;
}

/* daemon MS [stay]: exits with status 3 at once, leaving a grandchild in a session of its own.
   That prints its PID and burns MS in `in_daemon`. With `stay` it then ignores SIGTERM, and lives
   until stdin ends or a minute has passed. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "burn.h"

NAMED void in_daemon(double ms) { BURN_MS(ms); }

int main(int argc, char **argv) {
    int started[2];
    char byte;
    if (argc < 2 || pipe(started)) return 2;
    if (fork()) return read(started[0], &byte, 1) == 1 ? 3 : 2;
    setsid();
    if (fork()) return 0;
    signal(SIGTERM, SIG_IGN);
    alarm(60);
    dprintf(1, "%d started\n", getpid());
    if (write(started[1], "", 1) != 1) return 2;
    in_daemon(atof(argv[1]));
    while (argc > 2 && read(0, &byte, 1) > 0) {}
    return 0;
}

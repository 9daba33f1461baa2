/* joiner FILE [stay]: a child joins the cgroup whose list of processes is FILE, burns 5 ms, and
   execs. So do 19 more, one after another. Then it ends, or stays until its input does. */
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"

NAMED void before_exec(void) { BURN_MS(5); }

int main(int argc, char **argv) {
    for (int turn = 0; turn < 20; turn++) {
        if (fork() == 0) {
            if (write(open(argv[1], O_WRONLY), "0", 1) != 1) _exit(1);
            before_exec();
            execl("/bin/true", "true", NULL);
        }
        wait(NULL);
    }
    return write(1, "done\n", 5) != 5 || (argc > 2 && read(0, &argc, 1) < 0);
}

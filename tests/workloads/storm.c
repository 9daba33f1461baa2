/* storm COUNT PROGRAM MS: runs COUNT copies of PROGRAM with the argument MS, one after another.
   Each is a new file with bytes of its own, deleted 100 runs later: a file that is gone within a
   millisecond can escape a reader that is held up. A COUNT of 0 has no end. */
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static char program[1 << 20];

int main(int argc, char **argv) {
    ssize_t size = read(open(argv[2], O_RDONLY | O_CLOEXEC), program, sizeof program);
    for (long number = 1; number != atol(argv[1]) + 1 || number == 1; number++) {
        char name[64];
        snprintf(name, sizeof name, "./copy-%d-%ld", getpid(), number);
        int file = open(name, O_WRONLY | O_CREAT | O_EXCL, 0755);
        if (write(file, program, size) != size || dprintf(file, "%s", name) < 0) return 1;
        close(file);
        pid_t child;
        int status;
        if (posix_spawn(&child, name, NULL, NULL, (char *[]){name, argv[3], NULL}, NULL)) return 1;
        if (waitpid(child, &status, 0) != child || status != 0) return 1;
        snprintf(name, sizeof name, "./copy-%d-%ld", getpid(), number - 100);
        unlink(name);
    }
}

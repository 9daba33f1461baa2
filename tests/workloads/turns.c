/* turns HOW MS PROGRAM [OTHER]: the less usual ways for a process to start or end. PROGRAM and
   OTHER are run with the argument MS. */
#define _GNU_SOURCE
#include <linux/sched.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"

static char **words;

static void become(const char *program) {
    execl(program, program, words[2], NULL);
    _exit(127);
}

NAMED void before(void) { BURN_MS(atof(words[2])); }

NAMED void *exec_from_worker(void *nothing) {
    before();
    become(words[3]);
    return nothing;
}

/* Works on once the main thread has gone, and with it /proc/PID/maps. */
NAMED void *survivor(void *main_thread) {
    pthread_join((pthread_t)main_thread, NULL);
    write(1, "alone\n", 6);
    before();
    exit(7);
}

static void run_as(pid_t pid, const char *program) {
    struct clone_args args = {.exit_signal = SIGCHLD, .set_tid = (size_t)&pid, .set_tid_size = 1};
    long child = syscall(SYS_clone3, &args, sizeof args);
    if (child == 0) become(program);
    if (child != pid || waitpid(pid, NULL, 0) != pid) exit(1);
}

int main(int argc, char **argv) {
    pthread_t thread;
    words = argv;
    if (!strcmp(argv[1], "worker-exec")) {
        pthread_create(&thread, NULL, exec_from_worker, NULL);
        pause();
    } else if (!strcmp(argv[1], "main-exits")) {
        pthread_create(&thread, NULL, survivor, (void *)pthread_self());
        pthread_exit(NULL);
    } else if (!strcmp(argv[1], "vfork")) {
        if (vfork() == 0) become(argv[3]);
        wait(NULL);
        before();
    } else if (!strcmp(argv[1], "reuse")) {
        run_as(500, argv[3]);
        run_as(500, argv[4]);
    } else {
        return 2;
    }
}

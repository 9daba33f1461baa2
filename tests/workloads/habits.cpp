/* habits NAME PERCENT: runs for 400 ms of CPU time, PERCENT of it in a wasteful habit, and the rest
   spread over five plain loops. */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <map>
#include <string>

#include "burn.h"

#define KEEP(value) __asm__ volatile("" : : "r"(value) : "memory")
#define TIMES(count) for (int turn = 0; turn < (count); turn++)

static char from[1 << 20], to[1 << 20];
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

extern "C" {
NAMED void allocate() { TIMES(2000) { void *block = malloc(4000); KEEP(block); free(block); } }
NAMED void reload() { dlclose(dlopen("libresolv.so.2", RTLD_NOW)); NO_TAIL_CALL(); }
NAMED void read_zeros() { static int zero = open("/dev/zero", O_RDONLY); TIMES(10) KEEP(read(zero, to, sizeof to)); }
NAMED void copy() { TIMES(10) { memcpy(to, from, sizeof to); KEEP(to); } }
NAMED void lock() { TIMES(20000) { pthread_mutex_lock(&mutex); pthread_mutex_unlock(&mutex); } }
NAMED void fail() { TIMES(100) try { throw turn; } catch (int) {} }
NAMED void tell_time() { timespec now; TIMES(5000) clock_gettime(CLOCK_MONOTONIC, &now); }
NAMED void dwell() { BURN_MS(1); }

NAMED void fault() {
    char *pages = (char *)mmap(nullptr, sizeof to, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    TIMES(256) pages[turn * 4096] = 1;
    munmap(pages, sizeof to);
}

NAMED void hire() {
    pthread_t thread;
    pthread_create(&thread, nullptr, [](void *it) { return it; }, nullptr);
    pthread_join(thread, nullptr);
    NO_TAIL_CALL();
}
}

template <int> NAMED void plain(double ms) { BURN_MS(ms); }

static double process_ms() {
    timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

int main(int, char **argv) {
    std::map<std::string, void (*)()> habits = {
        {"allocate", allocate}, {"reload", reload}, {"read_zeros", read_zeros}, {"copy", copy},
        {"lock", lock}, {"fail", fail}, {"tell_time", tell_time}, {"dwell", dwell},
        {"fault", fault}, {"hire", hire},
    };
    double ms = 4 * atof(argv[2]);
    for (double end = process_ms() + ms; process_ms() < end;) habits.at(argv[1])();
    for (auto loop : {plain<0>, plain<1>, plain<2>, plain<3>, plain<4>}) loop((400 - ms) / 5);
}

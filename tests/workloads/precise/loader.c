/* loader [FOLDER]: calls in_library 1,000 times. With FOLDER it loads FOLDER/libcounted.so for that,
   and calls it 500 times more after a line of input. */
#include <dlfcn.h>
#include <stdio.h>

__attribute__((weak)) void in_library(void);

void driver(void (*call)(void), int times) {
    while (times--) call();
}

int main(int argc, char **argv) {
    if (argc == 1) return driver(in_library, 1000), 0;
    char text[4096];
    snprintf(text, sizeof text, "%s/libcounted.so", argv[1]);
    void (*call)(void) = dlsym(dlopen(text, RTLD_NOW), "in_library");
    driver(call, 1000);
    puts("loaded"), fflush(stdout);
    if (fgets(text, sizeof text, stdin)) driver(call, 500);
}

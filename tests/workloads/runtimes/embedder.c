/* Runs the Python in its first argument, from a function of its own. */

void Py_Initialize(void);
int PyRun_SimpleStringFlags(const char *, void *);

__attribute__((noinline)) int host_program(const char *script) {
    return !!PyRun_SimpleStringFlags(script, 0);
}

int main(int argc, char **argv) {
    Py_Initialize();
    return host_program(argv[1]) * 2;
}

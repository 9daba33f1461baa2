// nested MS: burns MS milliseconds of CPU time two calls below main.
#include <cstdlib>
#include <string>

#include "burn.h"

namespace nested {
NAMED void inner(double ms) { BURN_MS(ms); }
NAMED void outer(const std::string &ms) { inner(std::stod(ms)); NO_TAIL_CALL(); }
}

int main(int argc, char **argv) { nested::outer(argv[argc - 1]); }

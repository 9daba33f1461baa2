// Throws through 5 frames with destructors, 100 times, and prints what it counted.
#include <cstdio>
#include <stdexcept>

static int destroyed;

namespace deep {
struct Guard {
    ~Guard() { destroyed++; }
};

__attribute__((noipa)) void descend(int depth) {
    Guard guard;
    if (depth == 1) throw std::runtime_error("bottom");
    descend(depth - 1);
}
}

int main() {
    int caught = 0;
    for (int turn = 0; turn < 100; turn++) {
        try {
            deep::descend(5);
        } catch (const std::runtime_error &) {
            caught++;
        }
    }
    std::printf("caught %d, destroyed %d\n", caught, destroyed);
}

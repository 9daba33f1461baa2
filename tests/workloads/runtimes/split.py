"""Spends ROUNDS times 100 ms of CPU time in `spin`: 60% under `six`, 30% under `three`, 10% under `one`."""

import sys
from time import thread_time


def spin(x):
    for i in range(20000): x = (x * 31 + i) & 0xFFFF  # in spin
    return x


class Work:
    def six(self, x):
        self.end += 0.06
        while thread_time() < self.end:
            x = spin(x)  # in six
        return x

    def three(self, x):
        self.end += 0.03
        while thread_time() < self.end:
            x = spin(x)  # in three
        return x

    def one(self, x):
        self.end += 0.01
        while thread_time() < self.end:
            x = spin(x)  # in one
        return x


def main(rounds):
    work = Work()
    print("ready", flush=True)
    # What one function takes too long, the next makes up for.
    work.end = thread_time()
    for x in range(rounds):
        work.six(x)
        work.three(x)
        work.one(x)


main(int(sys.argv[1]))

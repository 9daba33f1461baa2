"""Spends ROUNDS times 100 ms of CPU time in `spin`: 60% under `six`, 30% under `three`, 10% under `one`."""

import sys
from time import thread_time


def spin(x):
    for i in range(20000): x = (x * 31 + i) & 0xFFFF  # in spin
    return x


class Work:
    def six(self, x):
        end = thread_time() + 0.06
        while thread_time() < end:
            x = spin(x)  # in six
        return x

    def three(self, x):
        end = thread_time() + 0.03
        while thread_time() < end:
            x = spin(x)  # in three
        return x

    def one(self, x):
        end = thread_time() + 0.01
        while thread_time() < end:
            x = spin(x)  # in one
        return x


def main(rounds):
    work = Work()
    print("ready", flush=True)
    for x in range(rounds):
        work.six(x)
        work.three(x)
        work.one(x)


main(int(sys.argv[1]))

"""Calls the function that the first argument names, with the number that the second gives.
With a third argument it waits for a line of input before that, and for another after it."""

import sys
import time


def spin(ms):
    end = time.thread_time() + ms / 1000
    while time.thread_time() < end:
        for i in range(5000):
            i *= i


def recurse(depth):
    return spin(500) if depth == 1 else recurse(depth - 1)


def nap(ms):
    print("asleep", flush=True)
    time.sleep(ms / 1000)


def touch(times):
    """Each string takes 101 fresh pages."""
    kept = [None] * times
    for index in range(times):
        kept[index] = b"x" * (100 * 4096)  # in touch


def replace(times):
    """Each function is freed before the next is made, at the same address as a rule."""
    for number in range(times):
        names = {"spin": spin}
        exec(f"def made_{number:02}(): spin(20)\nmade_{number:02}()", names)
        names.clear()


def squeeze(ms):
    import zlib

    data, end = bytes(range(256)) * 4096, time.thread_time() + ms / 1000
    while time.thread_time() < end:
        zlib.compress(data)


def without_lock(ms):
    from threading import Thread

    threads = [Thread(target=time.sleep, args=(ms / 1000,)) for _ in range(20)]
    threads.insert(10, Thread(target=squeeze, args=(ms,)))
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def produce(ms):
    yield spin(ms)


def generator(ms):
    for _ in produce(ms):
        pass


async def handle(ms):
    spin(ms)


async def serve(ms):
    await handle(ms)


def task(ms):
    import asyncio

    asyncio.run(serve(ms))


def compare(left, right):
    spin(20)
    return 0


def callback(ms):
    import ctypes

    count, pointer = ms // 20 + 1, ctypes.c_void_p
    order = ctypes.CFUNCTYPE(ctypes.c_int, pointer, pointer)(compare)
    ctypes.CDLL(None).qsort((ctypes.c_int * count)(), count, 4, order)


def worker(ms):
    spin(ms)


def forks(count):
    import os

    for _ in range(count):
        if os.fork() == 0:
            worker(30)
            os._exit(0)
        os.wait()


def pause(word):
    if len(sys.argv) > 3:
        print(word, flush=True)
        sys.stdin.readline()


sys.setrecursionlimit(5000)
pause("ready")
globals()[sys.argv[1]](int(sys.argv[2]))
pause("done")

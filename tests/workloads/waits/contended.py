"""Four workers wait for a lock that another thread holds while it sleeps, beside sixteen idle threads.

With an argument, two threads compete for the GIL instead. It starts when it has read a byte.
"""
import queue
import sys
import threading
import time

table_lock = threading.Lock()
work = queue.Queue()
done = False


def lookup():
    with table_lock:
        pass


def refresh():
    with table_lock:
        time.sleep(0.02)


def worker():
    while not done:
        lookup()
        time.sleep(0.001)


def await_work():
    work.get()


def spin():
    while not done:
        pass


def start(target, threads):
    for _ in range(threads):
        threading.Thread(target=target, daemon=True).start()


start(await_work, 16)
print("ready", flush=True)
sys.stdin.read(1)
if sys.argv[1:]:
    start(spin, 2)
    time.sleep(0.8)
else:
    start(worker, 4)
    for _ in range(40):
        refresh()
        time.sleep(0.002)
done = True
print("done", flush=True)
sys.stdin.read(1)

import time


def hot_loop():
    end = time.process_time() + 0.3
    while time.process_time() < end:
        for turn in range(20000):
            pass


hot_loop()

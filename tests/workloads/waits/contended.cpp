// Four workers wait for a mutex that another thread holds while it sleeps, beside sixteen idle threads.
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

using namespace std::chrono_literals;

std::mutex table_lock, queue_lock;
std::condition_variable has_work;
std::atomic<bool> done;
long table;

__attribute__((noinline)) void lookup() {
    std::lock_guard<std::mutex> guard(table_lock);
    table++;
}

__attribute__((noinline)) void refresh() {
    {
        std::lock_guard<std::mutex> guard(table_lock);
        std::this_thread::sleep_for(20ms);
    }
    asm volatile("");
}

__attribute__((noinline)) void await_work() {
    std::unique_lock<std::mutex> guard(queue_lock);
    has_work.wait(guard, [] { return done.load(); });
}

__attribute__((noinline)) void pause_briefly() {
    std::this_thread::sleep_for(1ms);
}

int main() {
    std::vector<std::thread> threads;
    for (int i = 0; i < 16; i++) threads.emplace_back(await_work);
    for (int i = 0; i < 4; i++)
        threads.emplace_back([] {
            while (!done) lookup(), pause_briefly();
        });
    for (int i = 0; i < 40; i++) refresh(), pause_briefly();
    {
        std::lock_guard<std::mutex> guard(queue_lock);
        done = true;
    }
    has_work.notify_all();
    for (auto &thread : threads) thread.join();
}

// Spends ROUNDS times 100 ms of CPU time in `spin`: 60% under `six`, 30% under `three`, 10% under `one`.

package com.acme;

import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;

public class Work {
    static final ThreadMXBean CLOCK = ManagementFactory.getThreadMXBean();
    static volatile int sink;
    // What one function takes too long, the next makes up for.
    static long end;

    static long now() {
        return CLOCK.getCurrentThreadCpuTime() / 1000;
    }

    // The compiler marks no place in a loop that an int counts, and marks each round of this one.
    static int spin(int x) { for (double i = 0; i < 200000; i++) x = x * 31 + (int) i; return x; } // in spin

    static void six(int x) {
        for (end += 60000; now() < end; )
            sink = spin(x); // in six
    }

    static void three(int x) {
        for (end += 30000; now() < end; )
            sink = spin(x); // in three
    }

    static void one(int x) {
        for (end += 10000; now() < end; )
            sink = spin(x); // in one
    }

    public static void main(String[] args) {
        System.out.println("ready");
        end = now();
        for (int x = 0; x < Integer.parseInt(args[0]); x++) {
            six(x);
            three(x);
            one(x);
        }
    }
}

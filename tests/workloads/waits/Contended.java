import java.util.concurrent.*;
import java.util.concurrent.locks.ReentrantLock;

/** Four workers wait for a lock that another thread holds while it sleeps, beside sixteen idle threads.
 *  With an argument it is a ReentrantLock, and otherwise a monitor. It starts when it has read a byte. */
public class Contended {
    static final Object monitor = new Object();
    static final ReentrantLock lock = new ReentrantLock();
    static volatile boolean done;
    static boolean explicit;
    static long table;

    static void pause(long ms) {
        try { Thread.sleep(ms); } catch (InterruptedException e) { throw new IllegalStateException(e); }
    }

    static void lookup() {
        if (explicit) {
            lock.lock();
            table++;
            lock.unlock();
        } else synchronized (monitor) { table++; }
    }

    static void refresh() {
        if (explicit) {
            lock.lock();
            pause(20);
            lock.unlock();
        } else synchronized (monitor) { pause(20); }
    }

    public static void main(String[] args) throws Exception {
        explicit = args.length > 0;
        ThreadPoolExecutor pool = new ThreadPoolExecutor(16, 16, 1, TimeUnit.HOURS, new LinkedBlockingQueue<>());
        pool.prestartAllCoreThreads();
        System.out.println("ready");
        System.in.read();
        for (int i = 0; i < 4; i++)
            new Thread(() -> { while (!done) { lookup(); pause(1); } }).start();
        for (int i = 0; i < 40; i++) { refresh(); pause(2); }
        done = true;
        System.out.println("done");
        System.in.read();
        pool.shutdown();
    }
}

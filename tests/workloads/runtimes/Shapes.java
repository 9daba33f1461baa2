// Calls the method that the first argument names, with the number that the second gives.
// With a third argument it waits for a line of input before that, and for another after it.

import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.nio.ByteBuffer;
import java.util.function.IntConsumer;
import java.util.zip.Deflater;

public class Shapes {
    static final ThreadMXBean CLOCK = ManagementFactory.getThreadMXBean();
    static volatile int sink;

    static long now() {
        return CLOCK.getCurrentThreadCpuTime() / 1000000;
    }

    static void spin(int ms) {
        for (long end = now() + ms; now() < end; )
            for (int i = 0; i < 20000; i++) sink = i;
    }

    static void recurse(int depth) {
        if (depth == 1) spin(500);
        else recurse(depth - 1);
    }

    static void nap(int ms) throws Exception {
        System.out.println("asleep");
        Thread.sleep(ms);
    }

    static void touch(int times) {
        ByteBuffer[] kept = new ByteBuffer[times];
        for (int i = 0; i < times; i++) kept[i] = ByteBuffer.allocateDirect(100 * 4096);
    }

    static void lambda(int ms) {
        IntConsumer body = time -> spin(time);
        body.accept(ms);
    }

    static void squeeze(int ms) {
        byte[] data = new byte[1 << 20], packed = new byte[2 << 20];
        new java.util.Random(1).nextBytes(data);
        for (long end = now() + ms; now() < end; ) {
            Deflater deflater = new Deflater();
            deflater.setInput(data);
            deflater.finish();
            deflater.deflate(packed);
        }
    }

    static class Step {
        int take() { return 1; }
    }

    static class OtherStep extends Step {
        int take() { return 2; }
    }

    static void disturb(int ms) throws Exception {
        if (ms == 0) return;
        sink = ((Step) Class.forName("Shapes$OtherStep").getDeclaredConstructor().newInstance()).take();
        spin(ms);
    }

    static void inner(int ms) throws Exception {
        disturb(ms); // in inner
    }

    // Its code takes for granted that Step has no subclass, until `disturb` loads one beneath it.
    static void outer(Step step, int ms) throws Exception {
        inner(ms); // in outer
        sink = step.take();
    }

    static void deoptimized(int ms) throws Exception {
        for (int i = 0; i < 100000; i++) outer(new Step(), 0);
        outer(new Step(), ms);
    }

    static void pause(String[] args, String word) throws Exception {
        if (args.length > 2) {
            System.out.println(word);
            System.in.read();
        }
    }

    public static void main(String[] args) throws Exception {
        int number = Integer.parseInt(args[1]);
        pause(args, "ready");
        switch (args[0]) {
            case "spin": spin(number); break;
            case "recurse": recurse(number); break;
            case "nap": nap(number); break;
            case "touch": touch(number); break;
            case "lambda": lambda(number); break;
            case "squeeze": squeeze(number); break;
            default: deoptimized(number);
        }
        pause(args, "done");
    }
}

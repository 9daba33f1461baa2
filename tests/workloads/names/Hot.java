public class Hot {
    static long hotLoop(long state) {
        for (int turn = 0; turn < 100000; turn++) state = (state * state + 1) % 1000003;
        return state;
    }

    public static void main(String[] args) {
        long state = 1;
        for (int round = 0; round < 1000; round++) state = hotLoop(state);
        System.out.println(state);
    }
}

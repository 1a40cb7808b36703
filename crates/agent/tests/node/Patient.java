import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.ArrayList;
import java.util.List;

/** A JVM that falls ill, or only looks it, in the way that its argument names. */
class Patient {
    static Object[] chain;
    static volatile Object garbage;

    public static void main(String[] arguments) throws Exception {
        switch (arguments[0]) {
            case "thrash" -> thrash();
            case "churn" -> churn();
            case "block" -> block();
            default -> Thread.sleep(600_000);
        }
    }

    /** Fills the heap, frees a sliver, and goes on allocating in that. */
    static void thrash() throws Exception {
        Thread.sleep(3000);
        List<byte[]> sliver = new ArrayList<>(List.of(new byte[200_000], new byte[200_000]));
        Object[] ring = new Object[2000];
        try {
            while (true) chain = new Object[] {chain, new int[4]};
        } catch (OutOfMemoryError full) {
            sliver.clear();
        }
        for (int i = 0; ; i = (i + 1) % ring.length) {
            try {
                ring[i] = new long[8];
            } catch (OutOfMemoryError full) {
                chain = (Object[]) chain[0];
            }
        }
    }

    /** Spends nearly all its time in collections that free plenty. */
    static void churn() {
        for (int i = 0; i < 300_000; i++) chain = new Object[] {chain};
        while (true) {
            garbage = new byte[100_000];
            System.gc();
        }
    }

    static void block() throws Exception {
        InetAddress loopback = InetAddress.getLoopbackAddress();
        try (var silent = new ServerSocket(0, 1, loopback);
                var socket = new Socket(loopback, silent.getLocalPort())) {
            socket.getInputStream().read();
        }
    }
}

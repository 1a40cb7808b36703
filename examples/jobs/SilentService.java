import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaSparkContext;

/** Twenty tasks each look a key up, with no timeout, in a service that ignores every fourth. */
public class SilentService {
    public static void main(String[] arguments) throws IOException {
        var service = new ServerSocket(0, 50, InetAddress.getLoopbackAddress());
        int port = service.getLocalPort();
        new Thread(() -> serve(service)).start();
        try (var spark = new JavaSparkContext(new SparkConf())) {
            var keys = new ArrayList<>(IntStream.range(0, 20).boxed().toList());
            spark.parallelize(keys, keys.size()).map(key -> lookUp(port, key)).collect();
        }
    }

    static int lookUp(int port, int key) throws IOException {
        try (var socket = new Socket(InetAddress.getLoopbackAddress(), port)) {
            socket.getOutputStream().write(key);
            return socket.getInputStream().read();
        }
    }

    static void serve(ServerSocket service) {
        List<Socket> keptOpen = new ArrayList<>();
        try {
            while (true) {
                Socket caller = service.accept();
                keptOpen.add(caller);
                int key = caller.getInputStream().read();
                if (key % 4 == 3) {
                    System.out.println("IGNORING " + key);
                } else {
                    caller.getOutputStream().write(key);
                }
            }
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }
}

import java.util.ArrayList;
import java.util.List;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaSparkContext;

/** A Spark job with the kind of trouble that its argument names. */
public class Trouble {
    static volatile Object garbage;

    public static void main(String[] arguments) {
        try (var spark = new JavaSparkContext(new SparkConf())) {
            var tasks = spark.parallelize(new ArrayList<>(List.of(0, 1, 2, 3)), 4);
            switch (arguments[0]) {
                case "skew" -> tasks.foreach(task -> spin(task == 0 ? 70 : 0));
                case "thrash" -> tasks.coalesce(1).foreachPartition(ignored -> crowd());
                case "driver-heap" -> System.out.println(hoard(600).size() + tasks.count());
                case "boundless" -> tasks.coalesce(1).foreach(ignored -> hoard(1_000_000));
                default -> throw new IllegalArgumentException(arguments[0]);
            }
        }
    }

    static void spin(long seconds) {
        long end = System.nanoTime() + seconds * 1_000_000_000;
        while (System.nanoTime() < end) Thread.onSpinWait();
    }

    static List<byte[]> hoard(int megabytes) {
        List<byte[]> held = new ArrayList<>();
        while (held.size() < megabytes * 32L) held.add(new byte[32 << 10]);
        return held;
    }

    /** Leaves a heap of 512 MB a few to work in, and then makes much garbage. */
    static void crowd() {
        Runtime jvm = Runtime.getRuntime();
        System.gc();
        long spare = Math.min(jvm.maxMemory(), 512 << 20) - (jvm.totalMemory() - jvm.freeMemory());
        Object[] chain = null;
        for (long held = 0; held < spare - (8 << 20); held += 128) chain = new Object[] {chain, new long[11]};
        System.out.println("CROWDED " + System.currentTimeMillis());
        for (int i = 0; i < 5_000_000; i++) garbage = new byte[1000];
        garbage = chain;
    }
}

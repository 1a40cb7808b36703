import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Collections;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaSparkContext;

/** Steady SECONDS FOLDER: runs light tasks, and leaves each executor's process id in FOLDER. */
public class Steady {
    public static void main(String[] arguments) {
        String folder = arguments[1];
        var settings = new SparkConf().set("spark.scheduler.maxRegisteredResourcesWaitingTime", "10min");
        try (var spark = new JavaSparkContext(settings)) {
            System.out.println("WORKING");
            long end = System.nanoTime() + Long.parseLong(arguments[0]) * 1_000_000_000;
            while (System.nanoTime() < end) {
                spark.parallelize(Collections.nCopies(6, 0), 6).foreach(ignored -> {
                    Files.writeString(Path.of(folder, "" + ProcessHandle.current().pid()), "");
                    Thread.sleep(500);
                });
            }
        }
    }
}

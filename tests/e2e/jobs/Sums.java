import java.util.List;
import java.util.TreeMap;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaSparkContext;
import scala.Tuple2;

/** Sums by key across a shuffle. */
public final class Sums {
    public static void main(String[] arguments) {
        try (JavaSparkContext context = new JavaSparkContext(new SparkConf())) {
            var pairs = context.parallelize(List.of(1, 2, 3, 4), 2).mapToPair(n -> new Tuple2<>(n % 2, n));
            System.out.println("sums " + new TreeMap<>(pairs.reduceByKey(Integer::sum).collectAsMap()));
        }
    }
}

import java.util.ArrayList;
import java.util.List;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaSparkContext;

/** Builds a 650 MB table in one task's own objects, which Spark cannot spill. */
public class Tables {
  public static void main(String[] arguments) {
    try (JavaSparkContext spark = new JavaSparkContext(new SparkConf())) {
      System.out.println("rows " + spark.parallelize(List.of(650), 1).map(Tables::build).first());
    }
  }

  private static int build(int megabytes) {
    List<byte[]> rows = new ArrayList<>();
    while (rows.size() < megabytes * 64) {
      rows.add(new byte[16 << 10]);
    }
    return rows.size();
  }
}

import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaSparkContext;
import scala.Tuple2;

/** Shuffles small sparse tiles into dense blocks of 600 MB, which Spark cannot spill. */
public class WholeBlocks {
    static final int BLOCKS = 3;
    static final int TILES_PER_BLOCK = 600;
    static final int ROWS_PER_TILE = 32;
    static final int COLUMNS = 4096;

    public static void main(String[] arguments) {
        try (var spark = new JavaSparkContext(new SparkConf())) {
            var tiles = new ArrayList<>(IntStream.range(0, BLOCKS * TILES_PER_BLOCK).boxed().toList());
            int rows = spark.parallelize(tiles, 12)
                    .mapToPair(tile -> new Tuple2<>(tile % BLOCKS, tile))
                    .groupByKey(BLOCKS)
                    .map(group -> {
                        List<double[]> block = new ArrayList<>();
                        group._2().forEach(tile -> addTile(block, tile));
                        return block.size();
                    })
                    .reduce(Integer::sum);
            System.out.println("ROWS " + rows);
        }
    }

    static void addTile(List<double[]> block, int tile) {
        for (int i = 0; i < ROWS_PER_TILE; i++) {
            double[] row = new double[COLUMNS];
            row[tile % COLUMNS] = 1;
            block.add(row);
        }
    }
}

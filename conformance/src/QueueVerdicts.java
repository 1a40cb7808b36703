import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.File;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.metrics2.lib.DefaultMetricsSystem;
import org.apache.hadoop.net.NodeBase;
import org.apache.hadoop.yarn.api.records.NodeId;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.resourcemanager.ResourceManager;
import org.apache.hadoop.yarn.server.resourcemanager.rmnode.RMNodeImpl;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.QueueMetrics;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.capacity.CSQueue;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.capacity.CapacityScheduler;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.event.NodeAddedSchedulerEvent;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler;

/**
 * Loads queue files into Hadoop's ResourceManager, which is never started and so opens no port.
 *
 * <p>Arguments: the cluster's MB and cores, then files; a fair file has "fair" in its path. Prints
 * JSON: for each file, Hadoop's refusal or each queue's guaranteed and most MB and cores.
 */
public final class QueueVerdicts {
  public static void main(String[] arguments) throws Exception {
    DefaultMetricsSystem.setMiniClusterMode(true);
    Resource cluster =
        Resource.newInstance(Long.parseLong(arguments[0]), Integer.parseInt(arguments[1]));
    Map<String, Object> verdicts = new TreeMap<>();
    for (String file : List.of(arguments).subList(2, arguments.length)) {
      QueueMetrics.clearQueueMetrics();
      try (ResourceManager manager = new ResourceManager()) {
        verdicts.put(file, Map.of("queues", load(manager, new File(file), cluster)));
      } catch (RuntimeException refusal) {
        Throwable cause = refusal;
        while (cause.getCause() != null) {
          cause = cause.getCause();
        }
        verdicts.put(file, Map.of("refusal", cause.toString()));
      }
    }
    System.out.println(new ObjectMapper().writeValueAsString(verdicts));
    System.exit(0);
  }

  private static Map<String, long[]> load(ResourceManager manager, File file, Resource cluster) {
    YarnConfiguration settings = new YarnConfiguration();
    settings.set("yarn.resourcemanager.hostname", "127.0.0.1");
    settings.setBoolean("yarn.scheduler.capacity.schedule-asynchronously.enable", false);
    if (file.getPath().contains("fair")) {
      settings.set(YarnConfiguration.RM_SCHEDULER, FairScheduler.class.getName());
      settings.set("yarn.scheduler.fair.allocation.file", file.getAbsolutePath());
    } else {
      settings.addResource(new Path(file.toURI()));
    }
    manager.init(settings);
    Map<String, long[]> queues = new TreeMap<>();
    if (manager.getResourceScheduler() instanceof CapacityScheduler scheduler) {
      NodeId id = NodeId.newInstance("node", 1);
      NodeBase place = new NodeBase("node", "/default-rack");
      scheduler.handle(
          new NodeAddedSchedulerEvent(
              new RMNodeImpl(id, manager.getRMContext(), "node", 1, 2, place, cluster, "")));
      collect(scheduler.getRootQueue(), queues);
    } else if (manager.getResourceScheduler() instanceof FairScheduler scheduler) {
      scheduler.getQueueManager().getQueues().forEach(it -> queues.put(it.getName(), new long[0]));
    }
    return queues;
  }

  private static void collect(CSQueue queue, Map<String, long[]> queues) {
    Resource least = queue.getQueueResourceQuotas().getEffectiveMinResource();
    Resource most = queue.getQueueResourceQuotas().getEffectiveMaxResource();
    queues.put(
        queue.getQueuePath(),
        new long[] {
          least.getMemorySize(), least.getVirtualCores(), most.getMemorySize(), most.getVirtualCores()
        });
    if (queue.getChildQueues() != null) {
      queue.getChildQueues().forEach(child -> collect(child, queues));
    }
  }
}

import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import org.apache.hadoop.yarn.api.records.*;
import org.apache.hadoop.yarn.client.api.YarnClient;
import org.apache.hadoop.yarn.conf.YarnConfiguration;

/** What the parts of {@link Exchanges} share: a client, and each step's result or exception class. */
abstract class Script {
  static final Map<String, String> RESULTS = new LinkedHashMap<>();

  final YarnConfiguration settings = new YarnConfiguration();
  final YarnClient client = connect();

  interface Action {
    void run() throws Exception;
  }

  /** As whoever the calling code runs as. */
  final YarnClient connect() {
    YarnClient made = YarnClient.createYarnClient();
    made.init(settings);
    made.start();
    return made;
  }

  void record(String name, Callable<Object> call) {
    try {
      RESULTS.put(name, String.valueOf(call.call()));
    } catch (Exception thrown) {
      System.err.println(name + ": " + thrown);
      RESULTS.put(name, thrown.getClass().getSimpleName());
    }
  }

  void step(String name, Action action) {
    record(name, () -> { action.run(); return "ok"; });
  }

  static void await(Callable<Boolean> condition) throws Exception {
    for (int tries = 0; !condition.call(); tries++) {
      if (tries == 600) {
        throw new java.util.concurrent.TimeoutException();
      }
      Thread.sleep(100);
    }
  }

  static ContainerLaunchContext command(String line) {
    return ContainerLaunchContext.newInstance(Map.of(), Map.of(), List.of(line), null, null, null);
  }

  ApplicationSubmissionContext job(String queue, int megabytes, String line) throws Exception {
    ApplicationSubmissionContext job = client.createApplication().getApplicationSubmissionContext();
    job.setQueue(queue);
    job.setResource(Resource.newInstance(megabytes, 1));
    // Hadoop's client polls every 200 ms, and throws if the job has failed by the time that it looks.
    job.setAMContainerSpec(command("sleep 1; " + line));
    job.setMaxAppAttempts(1);
    return job;
  }

  String ending(ApplicationId id) throws Exception {
    await(() -> client.getApplicationReport(id).getYarnApplicationState().ordinal()
        > YarnApplicationState.RUNNING.ordinal());
    ApplicationReport report = client.getApplicationReport(id);
    return report.getYarnApplicationState() + " " + report.getFinalApplicationStatus();
  }
}

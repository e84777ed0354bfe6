import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import java.util.stream.Collectors;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.EnvironmentSettings;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.api.TableResult;
import org.apache.flink.types.Row;

/**
 * Runs a script whose last statement starts a job, and prints the job's own seconds and the CPU seconds used since it
 * was submitted. Arguments: SCRIPT SCRATCH_DIR, then any settings as NAME=VALUE.
 *
 * <p>If that statement is a select, the last row under each value of its first column is written to SCRATCH_DIR/out.
 * All its columns must be numbers.
 */
public class FlinkScript {
  public static void main(String[] args) throws Exception {
    Configuration config = new Configuration();
    config.setString("parallelism.default", "2");
    config.setString("pipeline.object-reuse", "true");
    config.setString("execution.checkpointing.interval", "10s");
    config.setString("execution.checkpointing.dir", "file://" + args[1] + "/checkpoints");
    config.setString("rest.bind-address", "127.0.0.1");
    for (int i = 2; i < args.length; i++) {
      config.setString(args[i].split("=")[0], args[i].split("=")[1]);
    }
    TableEnvironment flink =
        TableEnvironment.create(EnvironmentSettings.newInstance().inStreamingMode().withConfiguration(config).build());

    TableResult job = null;
    String[] statements = args[0].strip().split(";");
    for (String statement : statements) {
      job = flink.executeSql(statement);
    }
    Duration before = cpu();
    boolean isSelect = statements[statements.length - 1].strip().startsWith("select");
    Map<Object, String> last = new HashMap<>();
    if (isSelect) {
      job.collect().forEachRemaining(row -> last.put(row.getField(0), json(row)));
    }
    long millis = job.getJobClient().get().getJobExecutionResult().get().getNetRuntime();
    if (isSelect) {
      Files.write(Path.of(args[1], "out"), last.values());
    }
    System.out.println(millis / 1e3 + " " + cpu().minus(before).toMillis() / 1e3);
    System.exit(0);
  }

  static String json(Row row) {
    var members = row.getFieldNames(true).stream().map(name -> "\"" + name + "\":" + row.getField(name));
    return members.collect(Collectors.joining(",", "{", "}"));
  }

  static Duration cpu() {
    return ProcessHandle.current().info().totalCpuDuration().get();
  }
}

import java.time.Duration;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.EnvironmentSettings;
import org.apache.flink.table.api.TableDescriptor;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.api.TableResult;

/**
 * Runs one workload on Flink, and prints the job's own seconds and the CPU seconds used since it was submitted.
 * Arguments: WORKLOAD SCRATCH_DIR, then EVENTS_DIR for files, or BROKERS FROM_TOPIC TO_TOPIC for Kafka.
 */
public class FlinkBaseline {
  static final String WINDOW = "window_start, window_end";

  static String over(String function, String sizes) {
    return "table(" + function + "(table e, descriptor(t), " + sizes + "))";
  }

  static String query(String workload) {
    String minute = over("tumble", "interval '1' minute");
    return switch (workload) {
      case "clean" -> "select event_id, ts, user_id, upper(city) city, amount from e where status = 200 and `method` = 'GET'";
      case "tumble" -> "select %1$s, city, category, count(*) n, sum(amount) total from %2$s group by %1$s, city, category"
          .formatted(WINDOW, minute);
      case "topn" -> """
          select * from (select *, row_number() over (partition by %1$s order by n desc, `path`) `rank`
          from (select %1$s, `path`, count(*) n from %2$s group by %1$s, `path`)) where `rank` <= 10"""
          .formatted(WINDOW, minute);
      case "uv" -> "select %1$s, city, count(distinct user_id) uv from %2$s group by %1$s, city"
          .formatted(WINDOW, over("cumulate", "interval '5' minute, interval '1' hour"));
      case "dedup" -> """
          select %1$s, city, count(*) n, sum(amount) total
          from (select *, row_number() over (partition by %1$s, event_id order by t) r from %2$s)
          where r = 1 group by %1$s, city"""
          .formatted(WINDOW, over("tumble", "interval '5' minute"));
      case "crawler" -> "select %1$s, ip, count(*) n, count(distinct `path`) pages from %2$s group by %1$s, ip having count(*) > 200"
          .formatted(WINDOW, over("hop", "interval '10' second, interval '60' second"));
      default -> throw new IllegalArgumentException(workload);
    };
  }

  public static void main(String[] args) throws Exception {
    Configuration config = new Configuration();
    config.setString("parallelism.default", "2");
    config.setString("pipeline.object-reuse", "true");
    config.setString("execution.checkpointing.interval", "10s");
    config.setString("execution.checkpointing.dir", "file://" + args[1] + "/checkpoints");
    config.setString("rest.bind-address", "127.0.0.1");
    config.setString("taskmanager.memory.managed.size", "2g");
    config.setString("taskmanager.memory.network.min", "256m");
    config.setString("taskmanager.memory.network.max", "256m");
    config.setString("table.local-time-zone", "UTC");
    if (args[0].equals("uv")) {
      config.setString("table.exec.mini-batch.enabled", "true");
      config.setString("table.exec.mini-batch.allow-latency", "1s");
      config.setString("table.exec.mini-batch.size", "100000");
    }
    TableEnvironment flink =
        TableEnvironment.create(EnvironmentSettings.newInstance().inStreamingMode().withConfiguration(config).build());

    boolean kafka = args.length > 3;
    String source = kafka
        ? """
          'connector' = 'kafka', 'properties.bootstrap.servers' = '%s', 'topic' = '%s',
          'scan.startup.mode' = 'earliest-offset', 'scan.bounded.mode' = 'latest-offset',
          'properties.max.poll.records' = '5000'""".formatted(args[2], args[3])
        : "'connector' = 'filesystem', 'path' = '%s'".formatted(args[2]);
    TableDescriptor.Builder sink = kafka
        ? TableDescriptor.forConnector("kafka")
            .option("properties.bootstrap.servers", args[2])
            .option("topic", args[4])
            .option("sink.delivery-guarantee", "exactly-once")
            .option("sink.transactional-id-prefix", args[4])
            .option("properties.transaction.timeout.ms", "600000")
            .option("properties.batch.size", "262144")
            .option("properties.linger.ms", "20")
        : TableDescriptor.forConnector("filesystem").option("path", args[1] + "/out");
    flink.executeSql("""
        create table e (event_id string, ts bigint, user_id bigint, ip string, `method` string, `path` string,
          status int, `bytes` int, city string, category string, amount bigint, ua string,
          t as to_timestamp_ltz(ts, 3), watermark for t as t - interval '5' second)
        with (%s, 'format' = 'json')""".formatted(source));

    TableResult job = flink.sqlQuery(query(args[0])).executeInsert(sink.format("json").build());
    Duration before = cpu();
    long millis = job.getJobClient().get().getJobExecutionResult().get().getNetRuntime();
    System.out.println(millis / 1e3 + " " + cpu().minus(before).toMillis() / 1e3);
    System.exit(0);
  }

  static Duration cpu() {
    return ProcessHandle.current().info().totalCpuDuration().get();
  }
}

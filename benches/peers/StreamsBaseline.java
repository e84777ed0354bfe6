import com.fasterxml.jackson.annotation.JsonIgnoreProperties;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.Map;
import java.util.concurrent.CountDownLatch;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.*;
import org.apache.kafka.streams.kstream.*;
import org.apache.kafka.streams.state.Stores;

/**
 * Runs `tumble` on Kafka Streams, exactly once, and prints the seconds and CPU seconds from its first event on.
 * Arguments: EVENTS SCRATCH_DIR BROKERS FROM_TOPIC TO_TOPIC.
 */
public class StreamsBaseline {
  @JsonIgnoreProperties(ignoreUnknown = true)
  public record Event(long ts, String city, String category, long amount) {}

  static final ObjectReader JSON = new ObjectMapper().readerFor(Event.class);
  static final Duration MINUTE = Duration.ofMinutes(1);
  // Repartitioning mixes partitions that are read at different speeds. Any less grace would drop rows.
  static final Duration GRACE = Duration.ofDays(1);

  static Event parse(String topic, byte[] bytes) {
    try {
      return JSON.readValue(bytes);
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  static KeyValue<String, String> result(Windowed<String> key, long[] sums) {
    String[] parts = key.key().split("/");
    String window = "{\"window_start\":" + key.window().start() + ",\"window_end\":" + key.window().end()
        + ",\"city\":\"" + parts[0] + "\",\"category\":\"" + parts[1] + "\"";
    return KeyValue.pair(window + "}", window + ",\"n\":" + sums[0] + ",\"total\":" + sums[1] + "}");
  }

  public static void main(String[] args) throws Exception {
    CountDownLatch first = new CountDownLatch(1), all = new CountDownLatch(Integer.parseInt(args[0]));
    Serde<Event> events = Serdes.serdeFrom((topic, event) -> null, StreamsBaseline::parse);
    Serde<long[]> pairs = Serdes.serdeFrom(
        (topic, sums) -> ByteBuffer.allocate(16).putLong(sums[0]).putLong(sums[1]).array(),
        (topic, bytes) -> new long[] {ByteBuffer.wrap(bytes).getLong(0), ByteBuffer.wrap(bytes).getLong(8)});

    StreamsBuilder builder = new StreamsBuilder();
    builder.stream(args[3], Consumed.with(Serdes.ByteArray(), events)
            .withTimestampExtractor((record, previous) -> ((Event) record.value()).ts()))
        .peek((key, event) -> first.countDown())
        .map((key, event) -> KeyValue.pair(event.city() + "/" + event.category(), event.amount()))
        .groupByKey(Grouped.with(Serdes.String(), Serdes.Long()))
        .windowedBy(TimeWindows.ofSizeAndGrace(MINUTE, GRACE))
        .aggregate(() -> new long[2], (key, amount, sums) -> {
          all.countDown();
          return new long[] {sums[0] + 1, sums[1] + amount};
        }, Materialized.<String, long[]>as(Stores.inMemoryWindowStore("sums", GRACE.plus(MINUTE), MINUTE, false))
            .withKeySerde(Serdes.String()).withValueSerde(pairs))
        .toStream()
        .map(StreamsBaseline::result)
        .to(args[4], Produced.with(Serdes.String(), Serdes.String()));

    try (KafkaStreams streams = new KafkaStreams(builder.build(), new StreamsConfig(Map.of(
        "application.id", args[4],
        "bootstrap.servers", args[2],
        "state.dir", args[1],
        "processing.guarantee", "exactly_once_v2",
        "commit.interval.ms", 10_000,
        "producer.transaction.timeout.ms", 600_000,
        "producer.batch.size", 262_144,
        "num.stream.threads", 2,
        "statestore.cache.max.bytes", 256 << 20)))) {
      streams.start();
      first.await();
      long start = System.nanoTime();
      Duration before = cpu();
      all.await();
      streams.close();
      System.out.println((System.nanoTime() - start) / 1e9 + " " + cpu().minus(before).toMillis() / 1e3);
    }
  }

  static Duration cpu() {
    return ProcessHandle.current().info().totalCpuDuration().get();
  }
}

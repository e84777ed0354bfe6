import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.format.Json;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;

/** Runs Debezium, and sends all that it writes to one topic. Arguments: the brokers, the topic, and NAME=VALUE settings. */
public class Debezium {
    public static void main(String[] arguments) throws Exception {
        var settings = new Properties();
        for (int at = 2; at < arguments.length; at++) {
            var setting = arguments[at].split("=", 2);
            settings.setProperty(setting[0], setting[1]);
        }
        Map<String, Object> kafka = Map.of("bootstrap.servers", arguments[0]);
        try (var producer = new KafkaProducer<>(kafka, new StringSerializer(), new StringSerializer())) {
            DebeziumEngine.create(Json.class)
                .using(settings)
                .notifying(event -> producer.send(new ProducerRecord<>(arguments[1], event.key(), event.value())))
                .build()
                .run();
            // The engine runs until it is killed, unless it fails.
            System.exit(1);
        }
    }
}

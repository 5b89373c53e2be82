import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.Properties;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;

/** The Kafka Streams job that a team would write: filter, parse and count, exactly once. */
public final class CountDenials {
    private static final ObjectMapper JSON = new ObjectMapper();

    /** Takes the brokers, the topic, an application id, a folder for state, and how many denials to expect. */
    public static void main(String[] args) {
        Properties settings = new Properties();
        settings.put(StreamsConfig.BOOTSTRAP_SERVERS_CONFIG, args[0]);
        settings.put(StreamsConfig.APPLICATION_ID_CONFIG, args[2]);
        settings.put(StreamsConfig.STATE_DIR_CONFIG, args[3]);
        settings.put(StreamsConfig.PROCESSING_GUARANTEE_CONFIG, StreamsConfig.EXACTLY_ONCE_V2);
        settings.put(StreamsConfig.COMMIT_INTERVAL_MS_CONFIG, 1000);
        settings.put(StreamsConfig.NUM_STREAM_THREADS_CONFIG, Runtime.getRuntime().availableProcessors());
        settings.put(StreamsConfig.DEFAULT_KEY_SERDE_CLASS_CONFIG, Serdes.StringSerde.class);
        settings.put(StreamsConfig.DEFAULT_VALUE_SERDE_CLASS_CONFIG, Serdes.StringSerde.class);

        long expected = Long.parseLong(args[4]);
        AtomicLong counted = new AtomicLong();
        StreamsBuilder builder = new StreamsBuilder();
        builder.<String, String>stream(args[1])
            .filter((cluster, event) -> event.contains("\"code\":403"))
            .map((cluster, event) -> KeyValue.pair(cluster + "|" + pattern(event), ""))
            .repartition()
            .peek((pattern, nothing) -> {
                if (counted.incrementAndGet() == expected) {
                    System.out.println("counted");
                }
            })
            .groupByKey()
            .count();

        KafkaStreams streams = new KafkaStreams(builder.build(), settings);
        streams.setStateListener((state, before) -> System.out.println(state));
        streams.start();
    }

    private static String pattern(String text) {
        try {
            JsonNode event = JSON.readTree(text);
            JsonNode object = event.path("objectRef");
            return String.join("|", event.path("user").path("username").asText(), event.path("verb").asText(),
                object.path("apiGroup").asText(), object.path("resource").asText());
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }
}

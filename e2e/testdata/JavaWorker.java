import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.time.Duration;
import java.util.Base64;
import java.util.Map;
import java.util.StringJoiner;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.regex.Pattern;
import org.apache.kafka.clients.consumer.CooperativeStickyAssignor;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.errors.RebalanceInProgressException;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/** Consumes as Java Firehose does: poll, send the batch, commit. Arguments: brokers, topic, group, URL. */
public class JavaWorker {
    public static void main(String[] args) throws Exception {
        var stopping = new AtomicBoolean();
        var main = Thread.currentThread();
        Runtime.getRuntime().addShutdownHook(new Thread(() -> {
            stopping.set(true);
            try {
                main.join(30_000);
            } catch (InterruptedException ignored) {
                // The process is ending anyway.
            }
        }));
        Map<String, Object> settings = Map.of(
            "bootstrap.servers", args[0], "group.id", args[2], "client.id", "java",
            "partition.assignment.strategy", CooperativeStickyAssignor.class.getName(),
            "enable.auto.commit", "false", "auto.offset.reset", "earliest", "heartbeat.interval.ms", "200");
        var http = HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).build();
        try (var consumer = new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
            consumer.subscribe(Pattern.compile(args[1]));
            while (!stopping.get()) {
                var records = consumer.poll(Duration.ofMillis(100));
                if (!records.isEmpty()) {
                    var body = new StringJoiner(",", "[", "]");
                    records.forEach(r -> body.add("{\"log_message\":\"" + Base64.getEncoder().encodeToString(r.value()) + "\"}"));
                    var request = HttpRequest.newBuilder(URI.create(args[3])).PUT(HttpRequest.BodyPublishers.ofString(body.toString()));
                    http.send(request.build(), HttpResponse.BodyHandlers.discarding());
                }
                try {
                    consumer.commitSync();
                } catch (RebalanceInProgressException later) {
                    // The next commit includes these offsets.
                }
            }
        }
    }
}

import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.cfg.JsonNodeFeature;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import org.apache.pulsar.client.api.Message;
import org.apache.pulsar.client.api.MessageId;
import org.apache.pulsar.client.api.PulsarClient;
import org.apache.pulsar.client.api.Schema;
import org.apache.pulsar.client.api.TypedMessageBuilder;
import org.apache.pulsar.client.api.schema.GenericRecord;

/** Takes a job as JSON on each line, and answers on one line. See harness/java_client.py. */
public final class Jobs {
    static final ObjectMapper JSON = new ObjectMapper()
            .enable(DeserializationFeature.USE_BIG_DECIMAL_FOR_FLOATS)
            .configure(JsonNodeFeature.STRIP_TRAILING_BIGDECIMAL_ZEROES, false);

    private Jobs() {}

    public static void main(String[] arguments) throws Exception {
        var input = new BufferedReader(new InputStreamReader(System.in));
        try (var client = PulsarClient.builder().serviceUrl(arguments[0]).build()) {
            for (String line; (line = input.readLine()) != null; ) {
                Object answer;
                try {
                    JsonNode job = JSON.readTree(line);
                    answer = Map.of("result", job.has("messages") ? publish(client, job) : read(client, job));
                } catch (Exception failure) {
                    failure.printStackTrace();
                    answer = Map.of("error", failure.toString());
                }
                System.out.println(JSON.writeValueAsString(answer));
            }
        }
    }

    private static Object publish(PulsarClient client, JsonNode job) throws Exception {
        Codec<?> codec = Codec.of(job.get("schema"));
        try (var producer = client.newProducer(codec.schema()).topic(job.get("topic").asText())
                .enableBatching(job.get("batching").asBoolean()).blockIfQueueFull(true).create()) {
            List<CompletableFuture<MessageId>> receipts = new ArrayList<>();
            for (JsonNode given : job.get("messages")) {
                TypedMessageBuilder<?> message = given.hasNonNull("raw")
                        ? producer.newMessage(codec.unchecked()).value(given.get("raw").binaryValue())
                        : codec.message(producer, given.get("value"));
                if (given.hasNonNull("key")) {
                    message.key(given.get("key").asText());
                }
                if (given.hasNonNull("event_time")) {
                    message.eventTime(given.get("event_time").asLong());
                }
                given.path("properties").properties().forEach(it -> message.property(it.getKey(), it.getValue().asText()));
                receipts.add(message.sendAsync());
            }
            producer.flush();
            receipts.forEach(CompletableFuture::join);
            return receipts.size();
        }
    }

    private static Object read(PulsarClient client, JsonNode job) throws Exception {
        List<Object> messages = new ArrayList<>();
        try (var reader = client.newReader(Schema.AUTO_CONSUME()).topic(job.get("topic").asText())
                .startMessageId(MessageId.earliest).create()) {
            while (messages.size() < job.get("count").asInt()) {
                Message<GenericRecord> message = reader.readNext(30, TimeUnit.SECONDS);
                if (message == null) {
                    throw new IllegalStateException("only " + messages.size() + " messages came");
                }
                messages.add(describe(message));
            }
        }
        return messages;
    }

    private static Map<String, Object> describe(Message<GenericRecord> message) {
        Map<String, Object> seen = new HashMap<>();
        seen.put("key", message.getKey());
        seen.put("properties", message.getProperties());
        seen.put("data", message.getData());
        if (message.getSchemaVersion() != null) {
            seen.put("schema", message.getReaderSchema().orElseThrow().getSchemaInfo().getType());
        }
        try {
            seen.put("value", Codec.plain(message.getValue()));
        } catch (RuntimeException undecodable) {
            seen.put("error", undecodable.toString());
        }
        return seen;
    }
}

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.File;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import org.apache.pulsar.client.api.CompressionType;
import org.apache.pulsar.client.api.HashingScheme;
import org.apache.pulsar.client.api.Producer;
import org.apache.pulsar.client.api.PulsarClient;
import org.apache.pulsar.client.api.TypedMessageBuilder;

/**
 * Carries out a JSON list of orders: {topic, compression, batching, messages: [{key or keyBytes,
 * value}]}, with bytes in base64. Keys are routed as the functions runtime routes them.
 */
public final class Publish {
  private Publish() {}

  public static void main(String[] arguments) throws Exception {
    try (PulsarClient client = PulsarClient.builder().serviceUrl(arguments[0]).build()) {
      for (JsonNode order : new ObjectMapper().readTree(new File(arguments[1]))) {
        publish(client, order);
      }
    }
    System.exit(0);
  }

  private static void publish(PulsarClient client, JsonNode order) throws Exception {
    boolean batching = order.get("batching").asBoolean();
    try (Producer<byte[]> producer =
        client
            .newProducer()
            .topic(order.get("topic").asText())
            .compressionType(CompressionType.valueOf(order.get("compression").asText()))
            .enableBatching(batching)
            .enableChunking(!batching)
            .batchingMaxPublishDelay(1, TimeUnit.MINUTES)
            .hashingScheme(HashingScheme.Murmur3_32Hash)
            .create()) {
      List<CompletableFuture<?>> receipts = new ArrayList<>();
      for (JsonNode message : order.get("messages")) {
        TypedMessageBuilder<byte[]> builder = producer.newMessage();
        if (message.has("keyBytes")) {
          builder.keyBytes(message.get("keyBytes").binaryValue());
        } else {
          builder.key(message.get("key").asText());
        }
        receipts.add(builder.value(message.get("value").binaryValue()).sendAsync());
      }
      producer.flush();
      receipts.forEach(CompletableFuture::join);
    }
  }
}

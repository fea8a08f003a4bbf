package peer;

import com.fasterxml.jackson.databind.ObjectMapper;
import com.marklogic.client.datamovement.DataMovementManager;
import com.marklogic.client.datamovement.WriteBatcher;
import com.marklogic.client.io.BytesHandle;
import com.marklogic.client.io.DocumentMetadataHandle;
import com.marklogic.client.io.Format;
import com.marklogic.client.io.StringHandle;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import java.util.Timer;
import java.util.TimerTask;
import java.util.UUID;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.pulsar.functions.api.Record;
import org.apache.pulsar.io.core.Sink;
import org.apache.pulsar.io.core.SinkContext;

/**
 * Writes each message as a JSON document. It acknowledges on queueing, which is unsafe and the
 * least work that a sink on this runtime can do.
 */
@SuppressWarnings("try") // Sink.close is declared to throw anything.
public final class WriteBatcherSink implements Sink<byte[]> {
  private static final long QUIET_MILLIS = 200;

  private final ObjectMapper json = new ObjectMapper();
  private final Timer timer = new Timer(true);
  private final AtomicBoolean busy = new AtomicBoolean();
  private WriteBatcher batcher;
  private String prefix;
  private String suffix;
  private String idPointer;
  private String[] collections;
  private boolean likeOriginal;

  @Override
  public void open(Map<String, Object> config, SinkContext context) {
    Settings settings = new Settings(config);
    prefix = settings.text("mlDocumentURIPrefix");
    suffix = settings.text("mlDocumentURISuffix");
    idPointer = settings.text("mlIdStrategyPath");

    DataMovementManager manager = settings.connect().newDataMovementManager();
    batcher =
        manager
            .newWriteBatcher()
            .withBatchSize(settings.number("dmsdkBatchSize"))
            .withThreadCount(settings.number("dmsdkThreadCount"))
            .onBatchFailure((batch, error) -> error.printStackTrace());
    String names = settings.text("mlDocumentCollections");
    collections = names.isEmpty() ? new String[0] : names.split(",");
    likeOriginal = Boolean.parseBoolean(settings.text("likeOriginal"));
    if (collections.length > 0 && !likeOriginal) {
      batcher.withDefaultMetadata(metadata());
    }
    manager.startJob(batcher);

    TimerTask flushWhenQuiet =
        new TimerTask() {
          @Override
          public void run() {
            if (!busy.getAndSet(false)) {
              batcher.flushAsync();
            }
          }
        };
    timer.schedule(flushWhenQuiet, QUIET_MILLIS, QUIET_MILLIS);
  }

  @Override
  public void write(Record<byte[]> record) throws IOException {
    byte[] content = record.getValue();
    String id =
        idPointer.isEmpty()
            ? UUID.randomUUID().toString()
            : json.readTree(content).at(idPointer).asText();
    String uri = prefix + id + suffix;
    if (likeOriginal) {
      // pulsar-io-marklogic decodes each payload, and gives each document its own metadata.
      batcher.add(uri, metadata(), new StringHandle(new String(content, StandardCharsets.UTF_8)));
    } else {
      batcher.add(uri, new BytesHandle(content).withFormat(Format.JSON));
    }
    busy.lazySet(true);
    record.ack();
  }

  private DocumentMetadataHandle metadata() {
    return new DocumentMetadataHandle().withCollections(collections);
  }

  @Override
  public void close() {
    timer.cancel();
    batcher.flushAndWait();
  }
}

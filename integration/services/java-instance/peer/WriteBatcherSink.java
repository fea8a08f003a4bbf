package peer;

import com.fasterxml.jackson.databind.ObjectMapper;
import com.marklogic.client.datamovement.DataMovementManager;
import com.marklogic.client.datamovement.WriteBatcher;
import com.marklogic.client.io.BytesHandle;
import com.marklogic.client.io.DocumentMetadataHandle;
import com.marklogic.client.io.Format;
import java.io.IOException;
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
    String collections = settings.text("mlDocumentCollections");
    if (!collections.isEmpty()) {
      batcher.withDefaultMetadata(
          new DocumentMetadataHandle().withCollections(collections.split(",")));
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
    batcher.add(prefix + id + suffix, new BytesHandle(content).withFormat(Format.JSON));
    busy.lazySet(true);
    record.ack();
  }

  @Override
  public void close() {
    timer.cancel();
    batcher.flushAndWait();
  }
}

package peer;

import com.marklogic.client.DatabaseClient;
import com.marklogic.client.DatabaseClientFactory;
import java.util.Map;

/** The few MarkLogic connector settings that the peers understand. */
record Settings(Map<String, Object> values) {
  String text(String key) {
    return values.getOrDefault(key, "").toString();
  }

  /** The runtime's JSON parser turns every number into a double. */
  int number(String key) {
    return (int) Double.parseDouble(text(key));
  }

  DatabaseClient connect() {
    return DatabaseClientFactory.newClient(
        text("mlConnectionHost"),
        number("mlConnectionPort"),
        new DatabaseClientFactory.DigestAuthContext(text("mlUserName"), text("mlPassword")),
        DatabaseClient.ConnectionType.GATEWAY);
  }
}
